// The names that a person types, held against what the deployment has.
import { DNS_SUBDOMAIN, groupOf } from '../../api/object.ts';
import type { ReconcilerOutline } from '../../core/outline.ts';
import type { Settings } from '../../core/settings.ts';
import { UsageError } from '../arguments.ts';

/** Reads `KIND/NAME`. KIND is spelt as for `kubectl`, or is a reconciler's name. */
export function objectNamed({ reconcilers }: Settings, text: string): { outline: ReconcilerOutline; name: string } {
  const [kind = '', name = '', ...rest] = text.split('/');
  if (rest.length > 0 || name.length > 253 || !DNS_SUBDOMAIN.test(name))
    throw new UsageError(`"${text}" is not KIND/NAME. Write it like work/shop, and give the namespace with -n.`);
  const spellings = ({ name: reconciler, resource }: ReconcilerOutline): string[] => [
    reconciler,
    ...[resource.kind.toLowerCase(), resource.plural].flatMap((word) => [word, `${word}.${groupOf(resource)}`]),
  ];
  const found = reconcilers.filter((outline) => spellings(outline).includes(kind.toLowerCase()));
  const [outline] = found;
  if (outline && found.length === 1) return { outline, name };
  const choices = (outline ? found : reconcilers).map(({ resource }) => `${resource.plural}.${groupOf(resource)}`);
  const problem = outline ? `"${kind}" is more than one kind` : `The deployment reconciles no kind "${kind}"`;
  throw new UsageError(`${problem}. Choose one of: ${choices.join(', ')}.`);
}

export function clusterNamed({ clusters }: Settings, name: string): Settings['clusters'][number] {
  const cluster = clusters.find((each) => each.name === name);
  if (cluster) return cluster;
  const known = clusters.map((each) => each.name).join(', ');
  throw new UsageError(`The deployment has no cluster "${name}". Choose one of: ${known}.`);
}
