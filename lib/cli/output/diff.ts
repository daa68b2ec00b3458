import { styleText } from 'node:util';
import { diffArrays } from 'diff';
import { titleOf } from '../../api/object.ts';
import { bounded, counted, oneLine } from '../../api/values/text.ts';
import type { ClusterDiff, DifferingObject } from '../../fleet/differences.ts';

/**
 * Formats as a unified diff, in which `-` is what the hub asks for and `+` what the cluster holds.
 */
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
    ...differences.flatMap(({ path, valueInHub, valueInMember }) => hunkOf(path, valueInHub, valueInMember)),
    ...(rest > 0 ? [`And ${counted(rest, 'more difference')}.`] : []),
  ].join('\n');
}

/** The lines for one field. Values are short, so every unchanged line is shown as context. */
export function hunkOf(path: string, before: string | undefined, after: string | undefined): string[] {
  // A character that a terminal cannot show, such as a carriage return, may be the whole
  // difference. If either value has one, both are shown as JSON strings, where it is escaped.
  const needsQuotes = [before, after].some((value) => value !== undefined && bounded(value, Infinity) !== value);
  const linesOf = (value: string | undefined): string[] => {
    if (value === undefined) return [];
    return needsQuotes ? [bounded(JSON.stringify(value), Infinity)] : value.split('\n');
  };
  const [oldLines, newLines] = [linesOf(before), linesOf(after)];
  const heading = styleText('cyan', `@@ ${oneLine(path)} @@`);
  // Values that were redacted or shortened can read the same on both sides, and still differ.
  if (before === after) return [heading, ...oldLines.map(removedLine), ...newLines.map(addedLine)];

  const lines = diffArrays(oldLines, newLines).flatMap(({ added, removed, value }) =>
    value.map(added ? addedLine : removed ? removedLine : unchangedLine),
  );
  return [heading, ...lines];
}

const removedLine = (line: string): string => styleText('red', `-${line}`);
const addedLine = (line: string): string => styleText('green', `+${line}`);
const unchangedLine = (line: string): string => ` ${line}`;
