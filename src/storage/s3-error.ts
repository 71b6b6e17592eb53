import { isLakeError, LakeError, messageOf } from "../base/index.js";

interface SdkError {
  readonly name?: string;
  readonly code?: string;
  readonly $metadata?: { readonly httpStatusCode?: number };
}

const KEYS_FIX = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, to keys that the store knows.";
const ENDPOINT_FIX = "Check that the store is up, and s3.endpoint and s3.path_style in lake.yaml.";
const RIGHTS = "s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload and s3:ListBucket";
const UPLOAD_RIGHTS = "s3:ListBucketMultipartUploads, s3:ListMultipartUploadParts and s3:AbortMultipartUpload";
const BAD_KEYS = new Set(["InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "InvalidTokenId"]);
const WRONG_REGION = new Set(["PermanentRedirect", "AuthorizationHeaderMalformed", "InvalidRegion"]);
const PASSING = new Set(["RequestTimeout", "ExpiredToken", "RequestTimeTooSkewed", "OperationAborted", "BadDigest"]);

/** Says what an error of the AWS SDK means for the caller. Its own text can quote a key, so known causes leave it out. */
export function s3Error(error: unknown, verb: string, url: string, bucket: string): LakeError {
  if (isLakeError(error)) return error;
  const { name = "", code = "", $metadata } = error as SdkError;
  const status = $metadata?.httpStatusCode;
  const fail = (kind: LakeError["kind"], why: string, fix?: string): LakeError =>
    new LakeError(kind, `Cannot ${verb} ${url}: ${why}`, { fix });

  if (name === "NoSuchBucket")
    return fail("failed", `the bucket ${bucket} does not exist`, "Create the bucket, or correct `warehouse`.");
  if (name === "CredentialsProviderError") return fail("failed", "no S3 credentials were found", KEYS_FIX);
  if (BAD_KEYS.has(name)) return fail("failed", `the store refuses the credentials (${name})`, KEYS_FIX);
  if (WRONG_REGION.has(name) || status === 301)
    return fail("failed", "the bucket is in another region", "Set s3.region in lake.yaml to the bucket's region.");
  if (PASSING.has(name) || (name === "NoSuchUpload" && verb === "write"))
    return fail("unavailable", `the store answered ${name}`);
  if (status === 404) return fail("not-found", "there is no such file");
  if (status === 416) return fail("invalid", "the file ends before the bytes asked for");
  if (status === 401 || status === 403) {
    const rights = verb === "clean up" ? UPLOAD_RIGHTS : RIGHTS;
    return fail("failed", "access denied", `Allow these credentials ${rights} on the bucket ${bucket}.`);
  }
  if (/CERT|SSL|EPROTO/.test(code))
    return fail(
      "failed",
      messageOf(error),
      "Check the scheme of s3.endpoint, or trust its CA with NODE_EXTRA_CA_CERTS.",
    );
  if (status === undefined || status < 300) return fail("unavailable", messageOf(error), ENDPOINT_FIX);
  const passing = status >= 500 || status === 408 || status === 429;
  return fail(passing ? "unavailable" : "failed", `the store answered ${status} ${name}`, ENDPOINT_FIX);
}
