import { styleText } from 'node:util';
import { titleOf } from '../../api/object.ts';
import { bounded, counted, oneLine } from '../../api/values/text.ts';
import type { Difference } from '../../apply/index.ts';
import type { ClusterDiff, DifferingObject } from '../../fleet/differences.ts';

/** In the manner of a unified diff: `-` is what the hub asks for, and `+` what the cluster holds. */
export function diffText(diffs: readonly ClusterDiff[]): string {
  return diffs
    .flatMap(({ cluster, objects, unlisted }) => [
      ...objects.map((object) => objectText(cluster, object)),
      ...(unlisted > 0 ? [oneLine(`${cluster}: the Work has no room for ${counted(unlisted, 'more object')}.`)] : []),
    ])
    .join('\n\n');
}

function objectText(cluster: string, object: DifferingObject): string {
  const { type, since, differences, total } = object;
  const title = titleOf(object.kind, object);
  const rest = total - differences.length;
  return [
    styleText('bold', oneLine(`--- ${title}, as its manifest has it`)),
    styleText(
      'bold',
      oneLine(`+++ ${title} on ${cluster}, ${type === 'drift' ? 'drifted' : 'different'} since ${since}`),
    ),
    ...differences.flatMap(hunkOf),
    ...(rest > 0 ? [`And ${counted(rest, 'more difference')}.`] : []),
  ].join('\n');
}

function hunkOf({ path, valueInHub, valueInMember }: Difference): string[] {
  // What a terminal cannot show, such as a carriage return, may be the whole difference.
  const values = [valueInHub, valueInMember];
  const quote = values.some((value) => value !== undefined && bounded(value, Infinity) !== value);
  const [wanted = [], found = []] = values.map((value) =>
    value === undefined ? [] : quote ? [bounded(JSON.stringify(value), Infinity)] : value.split('\n'),
  );
  // A redacted or cut value may read the same on both sides, and is still a difference.
  const shared = valueInHub === valueInMember ? 0 : Math.min(wanted.length, found.length);
  let [head, tail] = [0, 0];
  while (head < shared && wanted[head] === found[head]) head++;
  while (head + tail < shared && wanted.at(-1 - tail) === found.at(-1 - tail)) tail++;
  return [
    styleText('cyan', `@@ ${oneLine(path)} @@`),
    ...wanted.slice(0, head).map((line) => ` ${line}`),
    ...wanted.slice(head, wanted.length - tail).map((line) => styleText('red', `-${line}`)),
    ...found.slice(head, found.length - tail).map((line) => styleText('green', `+${line}`)),
    ...wanted.slice(wanted.length - tail).map((line) => ` ${line}`),
  ];
}
