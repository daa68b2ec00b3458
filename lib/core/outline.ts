// Reconcilers as plain data, for the parts that must know of them without loading their code: the
// forwarder, the webhook, the sweep and the relay. Outlines travel in the settings file.
import type { AwsEventRule } from '../api/aws-events.ts';
import { type AnyReconciler, isController, type Selection } from '../api/controller.ts';
import { digest } from '../api/key.ts';
import { DNS_SUBDOMAIN, groupOf, isBuiltIn, isObjectName, type Kind, resourceName } from '../api/object.ts';
import { type LookupOutline, lookupOf } from './lookups.ts';

/** A watch with no label, annotation or lookup is a resource's watch by reference. */
export interface WatchOutline {
  kind: Kind;
  label?: string | undefined;
  annotation?: string | undefined;
  lookup?: LookupOutline | undefined;
}

export interface ControllerOutline {
  select: Selection;
  wakeOnStatus: boolean;
  /** Whether its objects may have a finalizer of ours. */
  finalizes: boolean;
}

export interface AwsRuleOutline {
  /** From `awsRuleIdOf`. */
  id: string;
  pattern: Record<string, unknown>;
  eventBus: string;
}

export interface ReconcilerOutline {
  name: string;
  resource: Kind;
  /** The kinds in `owns` and `tracks`. A change to such an object has its owner reconciled. */
  children: Kind[];
  watches: WatchOutline[];
  /** Set if it came from `defineController`. */
  controller?: ControllerOutline | undefined;
  awsEvents?: AwsRuleOutline[] | undefined;
}

/**
 * Names a rule in the messages that it sends. It comes from what the rule selects, and not from its
 * place in the list, so that an event that is queued during a deploy never reaches another's `matches`.
 */
export function awsRuleIdOf({ pattern, eventBus = 'default' }: Omit<AwsEventRule<never>, 'matches'>): string {
  return digest(JSON.stringify([eventBus, pattern])).slice(0, 8);
}

export function outlineOf(reconciler: AnyReconciler): ReconcilerOutline {
  const { name, resource, owns, tracks, watches, finalize, reach, awsEvents = [] } = reconciler;
  const plain = ({ apiVersion, kind, plural, namespaced }: Kind<unknown>): Kind => ({
    apiVersion,
    kind,
    plural,
    namespaced,
  });
  return {
    name,
    resource: plain(resource),
    children: [...owns, ...tracks].map(plain),
    watches: watches.map((watch) => {
      const lookup = lookupOf(reconciler, watch);
      return {
        kind: plain(watch.kind),
        ...('label' in watch && { label: watch.label }),
        ...('annotation' in watch && { annotation: watch.annotation }),
        ...(lookup && { lookup }),
      };
    }),
    ...(isController(reconciler) && {
      controller: {
        select: reconciler.select,
        wakeOnStatus: reconciler.wakeOnStatus,
        finalizes: Boolean(finalize || reach),
      },
    }),
    ...(awsEvents.length > 0 && {
      awsEvents: awsEvents.map(({ pattern, eventBus = 'default' }) => ({
        id: awsRuleIdOf({ pattern, eventBus }),
        pattern,
        eventBus,
      })),
    }),
  };
}

/** Whether the reconciler's function lists its objects and requests reconciles of them, as `lookups.ts` tells. */
export function looksUpObjects({ watches, awsEvents = [] }: ReconcilerOutline): boolean {
  return awsEvents.length > 0 || watches.some(({ lookup }) => lookup);
}

/**
 * The reconcilers that a word names: one by its own name, or else those of a kind, spelled as for
 * `kubectl`. A resource's own reconciler comes before any controllers of that kind.
 */
export function outlinesNamed(outlines: readonly ReconcilerOutline[], text: string): ReconcilerOutline[] {
  const word = text.toLowerCase();
  const spellingsOf = ({ resource }: ReconcilerOutline): string[] => {
    const kind = resource.kind.toLowerCase();
    return [kind, `${kind}.${groupOf(resource)}`, resource.plural, resourceName(resource)];
  };
  const ofKind = outlines.filter((outline) => spellingsOf(outline).includes(word));
  const choices = [
    outlines.filter(({ name }) => name === word),
    ofKind.filter(({ controller }) => !controller),
    ofKind,
  ];
  return choices.find((found) => found.length > 0) ?? [];
}

/** How a person names the reconciler so that no other could be meant. */
export function spellingOf({ name, resource, controller }: ReconcilerOutline): string {
  return controller ? name : resourceName(resource);
}

/** Whether the reconciler's kind can have an object of this name. Only built-in kinds take unusual ones. */
export function takesName({ resource }: ReconcilerOutline, name: string): boolean {
  return isObjectName(name) && (isBuiltIn({ group: groupOf(resource) }) || DNS_SUBDOMAIN.test(name));
}
