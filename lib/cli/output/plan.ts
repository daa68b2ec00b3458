import { styleText } from 'node:util';
import { titleOf } from '../../api/object.ts';
import { bounded, counted, listFirstFew, oneLine } from '../../api/values/text.ts';
import type { HookPreview, ObjectPreview } from '../../apply/preview/schema.ts';
import type { PlanGroup } from '../../fleet/plan/plan.ts';
import { hunkOf } from './diff.ts';
import type { Cell } from './table.ts';

const CLUSTERS_NAMED = 20;

const ACTIONS: Record<ObjectPreview['action'], [word: string, style: NonNullable<Cell['style']>]> = {
  create: ['create', 'green'],
  change: ['change', 'yellow'],
  takeOver: ['take over', 'yellow'],
  recreate: ['recreate', 'red'],
  prune: ['prune', 'red'],
  keep: ['keep', 'gray'],
  fail: ['fail', ['red', 'bold']],
};

const MOMENTS: Record<HookPreview['phase'], string> = {
  pre: 'before anything changes',
  sync: 'in its wave',
  applied: 'once all is applied',
  ready: 'once all is ready',
  failed: 'after a failure',
  preDelete: 'before anything is deleted',
  postDelete: 'once all is deleted',
};

/** In a field's lines, `-` is what the cluster holds and `+` what it would hold. */
export function planText(groups: readonly PlanGroup[]): string {
  return groups.map(groupText).join('\n\n');
}

function groupText({ clusters, objects, hooks, removed, skipped, error }: PlanGroup): string {
  const names = listFirstFew(clusters, CLUSTERS_NAMED);
  const heading = styleText('bold', oneLine(`${names}${removed ? ', no longer chosen' : ''}:`));
  if (error !== undefined) return `${heading} ${styleText('red', 'could not be asked.')} ${bounded(error, 4000)}`;
  if (skipped) return `${heading} not asked, since ${skipped}`;
  const counts = Object.entries(ACTIONS).flatMap(([action, [word]]) => {
    const count = objects.filter((object) => object.action === action).length;
    return count > 0 ? `${count} ${action === 'fail' ? 'would' : 'to'} ${word}` : [];
  });
  if (hooks.length > 0) counts.push(`${counted(hooks.length, 'hook')} to run`);
  return [
    `${heading} ${counts.join(', ') || 'no changes'}.`,
    ...objects.flatMap(objectLines),
    ...hooks.map((hook) => lineOf(['hook', 'cyan'], `${titleOf(hook.kind, hook)}, ${MOMENTS[hook.phase]}`)),
  ].join('\n');
}

function objectLines(object: ObjectPreview): string[] {
  const { action, differences = [], total = 0, validated, note } = object;
  const title = `${titleOf(object.kind, object)}${validated === false ? ' (not validated)' : ''}`;
  const rest = total - differences.length;
  const details = [
    ...differences.flatMap(({ path, valueInHub, valueInMember }) => hunkOf(path, valueInMember, valueInHub)),
    ...(rest > 0 ? [`And ${counted(rest, 'more field')}.`] : []),
  ];
  return [lineOf(ACTIONS[action], note ? `${title}: ${note}` : title), ...details.map((line) => `      ${line}`)];
}

function lineOf([word, style]: (typeof ACTIONS)['create'], text: string): string {
  return `  ${styleText(style, word.padEnd(9))} ${oneLine(text)}`;
}
