import { styleText } from 'node:util';
import { bounded, compareText, counted, listFirstFew, oneLine } from '../../../api/values/text.ts';
import { shellWord } from '../../../core/shell.ts';
import { type HubOptions, readHub, withoutOwnedWorks } from '../../../fleet/hub.ts';
import type { ClusterRow, StatusRow } from '../../../fleet/rows.ts';
import { rowOf } from '../../../fleet/rows.ts';
import { WHERE_TO_SET } from '../../../reconcilers/resource-binding/summary.ts';
import { type Cell, tableText } from '../../output/table.ts';

export interface StatusLayout {
  /** The terminal's width. Columns that do not fit continue in a further table. */
  width: number;
  withNamespaces: boolean;
  now: number;
}

/**
 * With these reasons an object counts as ready although its manifests are not being applied, so the
 * cell shows the reason and not "Ready".
 */
const INACTIVE_REASONS = ['Suspended', 'Unmanaged', 'Removed'];
const MAX_CLUSTERS_NAMED = 5;

export async function status(options: HubOptions): Promise<void> {
  const { namespace, objects } = await readHub(options);
  const rows = withoutOwnedWorks(objects).map(rowOf);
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

/** A table with a row for each cluster and a column for each object, then notes on what is wrong. */
export function statusText(rows: readonly StatusRow[], layout: StatusLayout): string {
  const titleOf = ({ kind, namespace, name }: StatusRow): string =>
    `${layout.withNamespaces ? `${namespace}/` : ''}${kind.toLowerCase()}/${name}`;
  const clusters = [...new Set(rows.flatMap((row) => row.clusters.map(({ name }) => name)))].sort(compareText);
  const columns = rows.map((row): Cell[] => {
    const states = new Map(row.clusters.map((state) => [state.name, state]));
    return [{ text: titleOf(row), style: 'bold' }, ...clusters.map((name) => cellOf(states.get(name)))];
  });
  const first = ['CLUSTER', ...clusters].map((text, line): Cell => ({ text, style: line === 0 ? 'bold' : [] }));
  const notes = rows.map((row) => notesOf(row, titleOf(row), layout.now));
  return [tableText([first, ...columns], layout.width), ...notes].filter(Boolean).join('\n\n');
}

function cellOf(state: ClusterRow | undefined): Cell {
  if (!state) return { text: '-', style: 'gray' };
  const { ready, reason, stalled, retry, failed, drifted, diffed } = state;
  const counts = Object.entries({ failed, drifted, diffed }).filter(([, count]) => count > 0);
  const word = ready && !INACTIVE_REASONS.includes(reason) ? 'Ready' : reason;
  const parts = [word, ...counts.map(([what, count]) => `${count} ${what}`)];
  if (retry) parts.push(stalled ? 'dead letter' : 'retrying');
  const healthyStyle = ready ? 'green' : 'cyan';
  const style = stalled || failed > 0 ? 'red' : retry || counts.length > 0 ? 'yellow' : healthyStyle;
  return { text: oneLine(parts.join(', ')), style };
}

/** What needs attention in one object: its errors, its retries and its differences. May be empty. */
function notesOf(row: StatusRow, title: string, now: number): string {
  const troubled = row.clusters.filter(({ ready, message }) => !ready && message);
  // Clusters that fail for the same cause share one note.
  const causes = Map.groupBy(troubled, (state) => [state.message, retryNoteOf(state, now)].filter(Boolean).join('\n'));
  const lines = [...causes].map(([cause, states]) => `${namesOf(states)}: ${cause}`);
  if (!row.ready) {
    // After its first line, a binding's message repeats its clusters' errors, which the notes below
    // give in full.
    const summary = troubled.length > 0 ? (row.message.split('\n')[0] ?? '') : row.message;
    const isRepeatedBelow = troubled.some(({ message }) => message.includes(summary) || summary.startsWith(message));
    if (!isRepeatedBelow) lines.unshift([summary || row.reason, retryNoteOf(row, now)].filter(Boolean).join('\n'));
    if (troubled.length > 0 && row.message.endsWith(WHERE_TO_SET)) lines.push(WHERE_TO_SET);
  }
  const differing = row.clusters.filter(({ drifted, diffed }) => drifted + diffed > 0);
  if (differing.length > 0) {
    const object = shellWord(`${row.kind.toLowerCase()}/${row.name}`);
    lines.push(`${namesOf(differing)}: differs. See: outrigger diff -n ${shellWord(row.namespace)} ${object}`);
  }
  if (lines.length === 0) return '';
  const indented = lines.map((line) => `  ${bounded(line, 4000).replaceAll('\n', '\n    ')}`);
  return [styleText('bold', title), ...indented].join('\n');
}

function retryNoteOf({ retry, stalled }: Pick<ClusterRow, 'retry' | 'stalled'>, now: number): string {
  if (!retry) return '';
  const attempts = counted(retry.attempts, 'attempt');
  if (stalled) return `Dead-lettered after ${attempts}. Once the cause is fixed: outrigger dlq redrive`;
  const seconds = Math.ceil((Date.parse(retry.nextAt) - now) / 1000);
  return `${attempts} so far. The next is due ${seconds > 0 ? `in ${seconds} s` : 'now'}.`;
}

function namesOf(states: readonly ClusterRow[]): string {
  const names = states.map(({ name }) => name);
  return listFirstFew(names, MAX_CLUSTERS_NAMED);
}
