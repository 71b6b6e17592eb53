import { type Grant, ROLES, type Role } from "../config.js";
import { forbidden } from "../errors.js";

/** Who sent a request, and what they may do. */
export interface Caller {
  /** Safe to log. */
  readonly name: string;
  readonly grants: readonly Grant[];
}

type Namespace = readonly string[];

function contains(outer: Namespace, inner: Namespace): boolean {
  return outer.length <= inner.length && outer.every((level, index) => level === inner[index]);
}

function grantsOf(caller: Caller, role: Role): Grant[] {
  return caller.grants.filter((grant) => ROLES.indexOf(grant.role) >= ROLES.indexOf(role));
}

/** The empty namespace stands for the whole lake, which only a grant without a list of namespaces covers. */
export function may(caller: Caller, role: Role, namespace: Namespace): boolean {
  return grantsOf(caller, role).some((grant) => grant.namespaces?.some((outer) => contains(outer, namespace)) ?? true);
}

/** True too for the parents of a granted namespace, through which engines walk to reach it. */
export function maySee(caller: Caller, namespace: Namespace): boolean {
  return (
    may(caller, "read", namespace) ||
    caller.grants.some((grant) => grant.namespaces?.some((inner) => contains(namespace, inner)))
  );
}

export function demand(caller: Caller, role: Role, namespace: Namespace): void {
  if (may(caller, role, namespace)) return;
  const where = namespace.length === 0 ? "all namespaces" : `the namespace ${namespace.join(".")}`;
  throw forbidden(`This needs the ${role} role in ${where}, which ${caller.name} lacks.`);
}

export function demandAnywhere(caller: Caller, role: Role): void {
  if (grantsOf(caller, role).length > 0) return;
  throw forbidden(`This needs the ${role} role, which ${caller.name} lacks.`);
}
