import { isController } from '../../api/controller.ts';
import { isJsonObject } from '../../api/values/json.ts';
import type { ReconcileRun } from './run.ts';

/** Ends the message of the log line for a status field that was dropped. */
export const ADD_TO_SCHEMA = "Add it to the resource's status schema.";

/** The API server drops a field that the CRD does not declare, which would otherwise go unnoticed. */
export function warnOfDroppedFields(
  { environment, reconciler, log }: ReconcileRun,
  wanted: unknown,
  stored: unknown,
): void {
  if (isController(reconciler)) return;
  const file = environment.file ? `${environment.file}: ` : '';
  for (const path of new Set(droppedPaths(wanted, stored, 'status'))) {
    log.warn(`${file}${path} was not stored. ${ADD_TO_SCHEMA}`);
  }
}

function droppedPaths(wanted: unknown, stored: unknown, path: string): string[] {
  if (Array.isArray(wanted) && Array.isArray(stored)) {
    return wanted.flatMap((item, index) => droppedPaths(item, stored[index], `${path}[]`));
  }
  if (!isJsonObject(wanted) || !isJsonObject(stored)) return [];
  return Object.entries(wanted).flatMap(([name, value]) => {
    if (value == null) return [];
    return name in stored ? droppedPaths(value, stored[name], `${path}.${name}`) : `${path}.${name}`;
  });
}
