import { styleText } from 'node:util';
import type { Key } from '../../api/key.ts';
import { titleOf } from '../../api/object.ts';
import { oneLine } from '../../api/values/text.ts';
import { thrownAt } from '../../deploy/bundle/source-names.ts';
import { RECONCILER_THREW } from '../../runtime/reconcile/attempt.ts';
import { RECONCILED } from '../../runtime/reconcile/batch.ts';
import type { ReconcileReport } from '../../runtime/reconcile/reconcile-key.ts';

type LogLine = Partial<Key & ReconcileReport> & {
  message?: string;
  level?: string;
  causes?: string[];
  ms?: number;
  _aws?: object;
  error?: { name?: string; message?: string; stack?: string };
};

const OUTCOME_LABELS: Record<ReconcileReport['outcome'], [word: string, colour: Parameters<typeof styleText>[0]]> = {
  ready: ['ready', 'green'],
  waiting: ['waiting', 'cyan'],
  failed: ['failed', 'yellow'],
  failedForGood: ['failed for good', 'red'],
  deadLettered: ['dead-lettered', 'red'],
  unrecorded: ['not recorded', 'red'],
  finalized: ['finalized', 'green'],
  paused: ['paused', 'gray'],
  braked: ['held by the fleet pause', 'gray'],
  gone: ['gone', 'gray'],
  unselected: ['not selected', 'gray'],
  superseded: ['superseded', 'gray'],
};

/** The fields that the logger and the runtime put on every line, or that are shown in another way. */
const COMMON_FIELD =
  /^(level|message|timestamp|service|sampling_rate|xray_trace_id|cold_start|function_\w+|tenant_id|reconciler|cluster|namespace|name|detail|error)$/;

export function outcomeLabel(outcome: ReconcileReport['outcome']): string {
  const [word, colour] = OUTCOME_LABELS[outcome] ?? [oneLine(outcome), 'gray'];
  return styleText(colour, word);
}

/** The fields that the caller gave to the log, as `name=value`. */
function fieldsOf(entry: LogLine): string {
  const fields = Object.entries(entry).filter(([name]) => !COMMON_FIELD.test(name));
  const text = fields.map(([name, value]) => `${name}=${JSON.stringify(value)}`).join(' ');
  return text && styleText('gray', oneLine(text, 1000));
}

/**
 * Turns a line of a function's log into one for a person who watches `dev` or the demo. Returns
 * undefined for a line that would tell them nothing, such as a metric.
 */
export function liveLine(line: string, functionName: string, now: Date = new Date()): string | undefined {
  let entry: LogLine;
  try {
    entry = { message: line, ...(line.startsWith('{') && JSON.parse(line)) };
  } catch {
    entry = { message: line };
  }
  if (entry._aws) return undefined;
  const time = styleText('gray', now.toTimeString().slice(0, 8));
  const subject =
    entry.reconciler && entry.name
      ? oneLine(titleOf(`${entry.cluster} ${entry.reconciler}`, entry as Key))
      : functionName;
  if (entry.message === RECONCILER_THREW) {
    // The "Reconciled" line that follows has the error's message. This one only adds the place in
    // the user's code that threw it.
    const place = thrownAt(String(entry.error?.stack));
    return place && `${time} ${oneLine(`${subject}: ${entry.error?.name} at ${place}`)}`;
  }
  const detail = oneLine(String(entry.detail ?? entry.error?.message ?? '').split('\n')[0] ?? '', 160);
  const { outcome } = entry;
  if (entry.message !== RECONCILED || !outcome || !Object.hasOwn(OUTCOME_LABELS, outcome))
    return `${time} ${oneLine(`${subject}: ${entry.message}`)} ${[detail, fieldsOf(entry)].join(' ').trim()}`.trimEnd();

  const notes = [entry.causes?.join('+'), `${entry.ms} ms`];
  if (entry.attempts) notes.push(`attempt ${entry.attempts}`);
  if (entry.outcome === 'failed' && entry.nextAt)
    notes.push(`next in ${Math.max(Math.round((Date.parse(entry.nextAt) - now.getTime()) / 1000), 0)} s`);
  const aside = styleText('gray', `(${oneLine(notes.join(', '))})`);
  return `${time} ${subject} ${outcomeLabel(outcome)} ${aside} ${detail}`.trimEnd();
}
