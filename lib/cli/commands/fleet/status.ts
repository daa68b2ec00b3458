import { type HubOptions, readHub, topmost } from '../../../fleet/hub.ts';
import { rowOf } from '../../../fleet/rows.ts';
import { statusText } from '../../output/status.ts';

export async function status(options: HubOptions): Promise<void> {
  const { namespace, subjects } = await readHub(options);
  const rows = topmost(subjects).map(rowOf);
  if (options.json) {
    console.log(JSON.stringify(rows, null, 2));
  } else if (rows.length === 0) {
    const where = namespace ? `"${namespace}". To look in every namespace, add -A` : 'any namespace';
    console.log(`No ResourceBindings, Components or Works in ${where}.`);
  } else {
    const width = process.stdout.columns || Number.POSITIVE_INFINITY;
    console.log(statusText(rows, { width, withNamespaces: !namespace, now: Date.now() }));
  }
}
