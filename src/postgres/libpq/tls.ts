import { X509Certificate } from "node:crypto";
import { existsSync, readdirSync } from "node:fs";
import { isIP } from "node:net";
import { join } from "node:path";
import { type ConnectionOptions, createSecureContext, type PeerCertificate, rootCertificates } from "node:tls";
import { LakeError, messageOf } from "../../base/index.js";
import { inHome, readIfThere, readSecret } from "./files.js";
import type { Settings } from "./settings.js";

/** Of Debian and Alpine, Red Hat, and macOS. */
const SYSTEM_BUNDLES = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

/** OpenSSL looks only at the files of a folder that `openssl rehash` has named. */
function readHashed(folder: string | undefined, pattern: RegExp): string[] {
  const names = folder && existsSync(folder) ? readdirSync(folder).filter((name) => pattern.test(name)) : [];
  return names.flatMap((name) => readIfThere(join(folder ?? "", name)) ?? []);
}

function systemRoots(): string[] {
  const { SSL_CERT_FILE = SYSTEM_BUNDLES.find(existsSync), SSL_CERT_DIR, NODE_EXTRA_CA_CERTS } = process.env;
  const files = [SSL_CERT_FILE, NODE_EXTRA_CA_CERTS].flatMap((path) => (path && readIfThere(path)) || []);
  return [...(SSL_CERT_FILE ? [] : rootCertificates), ...files, ...readHashed(SSL_CERT_DIR, /\.\d+$/)];
}

/** Whatever the mode, the server's certificate is checked if there are roots to check it against. */
function trustedRoots({ parameters: { sslrootcert }, sslmode, isTlsRequired }: Settings): string[] | undefined {
  if (sslrootcert === "system") return systemRoots();
  const path = sslrootcert || inHome(".postgresql/root.crt");
  const roots = readIfThere(path);
  if (roots !== undefined) return [roots];
  if (!sslrootcert && sslmode === "verify-full") return systemRoots();
  if (sslrootcert ? !isTlsRequired : sslmode !== "verify-ca") return undefined;
  throw new LakeError("usage", `The root certificate file ${path} does not exist.`, {
    fix: "Name the file of the server's CA with sslrootcert in the URL, or with PGSSLROOTCERT.",
  });
}

function revocationLists({ parameters: { sslcrl, sslcrldir } }: Settings): string[] {
  const path = sslcrl || (sslcrldir ? undefined : inHome(".postgresql/root.crl"));
  const texts = [(path && readIfThere(path)) ?? "", ...readHashed(sslcrldir, /\.r\d+$/)];
  // Node reads only the first list of each text.
  return texts.flatMap((text) => text.split(/(?<=-----END X509 CRL-----)/)).filter((text) => text.trim() !== "");
}

function clientCertificate({ parameters: { sslcert, sslkey, sslpassword }, sendsCertificate }: Settings): object {
  const cert = sendsCertificate && readIfThere(sslcert || inHome(".postgresql/postgresql.crt"));
  if (!cert) return {};
  const path = sslkey || inHome(".postgresql/postgresql.key");
  const key = readSecret(path, true);
  if (key) return { cert, key, passphrase: sslpassword };
  throw new LakeError("usage", `There is a client certificate, but no key in ${path}.`, {
    fix: "Name the key's file with sslkey in the URL, or with PGSSLKEY.",
  });
}

/** Unlike a browser, libpq also takes an address that is written as a DNS name, or as the common name. */
function checkName(host: string, { raw }: PeerCertificate): Error | undefined {
  const certificate = new X509Certificate(raw);
  const subject = certificate.subjectAltName?.includes("IP Address:") ? "never" : "always";
  const match = isIP(host)
    ? (certificate.checkIP(host) ?? certificate.checkHost(host, { wildcards: false, subject }))
    : host && certificate.checkHost(host, { partialWildcards: false });
  if (match) return undefined;
  const message = `the server's certificate is not for the host name ${JSON.stringify(host)}`;
  return Object.assign(new Error(message), { code: "ERR_TLS_CERT_ALTNAME_INVALID" });
}

/** The files are read for each connection, so a renewal needs no restart. */
export function tlsOptions(settings: Settings, host: string): ConnectionOptions {
  const ca = trustedRoots(settings);
  const files = { ca: ca ?? [], crl: ca ? revocationLists(settings) : [], ...clientCertificate(settings) };
  try {
    return {
      secureContext: createSecureContext({
        ...files,
        minVersion: settings.minTlsVersion,
        maxVersion: settings.maxTlsVersion,
      }),
      rejectUnauthorized: ca !== undefined,
      checkServerIdentity: (_, peer) => (settings.sslmode === "verify-full" ? checkName(host, peer) : undefined),
      ALPNProtocols: ["postgresql"],
      ...(host && !isIP(host) && settings.parameters.sslsni !== "0" && { servername: host }),
    };
  } catch (cause) {
    throw new LakeError("usage", `The files for TLS cannot be used: ${messageOf(cause)}`, {
      fix: "Check that sslcert, sslkey and sslcrl are PEM files, that the key is the certificate's, and sslpassword.",
      cause,
    });
  }
}
