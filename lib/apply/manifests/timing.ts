// When a manifest is applied: its wave, or, for a hook, the moments at which it runs. This reads
// the annotations of Outrigger, Helm and Argo CD into one model. Pure.
import { bounded } from '../../api/values/text.ts';
import { PermanentObjectError } from '../errors.ts';
import { type Identifier, identityOf } from './identity.ts';

export const WAVE = 'outrigger.dev/wave';
const ARGO_WAVE = 'argocd.argoproj.io/sync-wave';
const ARGO_HOOK = 'argocd.argoproj.io/hook';
const HELM_HOOK = 'helm.sh/hook';

/**
 * The moments at which hooks run.
 *
 * - `pre`: before any manifest is changed.
 * - `sync`: among the manifests, in the hook's wave.
 * - `applied`: once every manifest is applied.
 * - `ready`: once every object is ready.
 * - `failed`: when a hook or an object has failed before that.
 * - `preDelete` and `postDelete`: before and after the objects of a deleted Work are removed.
 */
export const HOOK_PHASES = ['pre', 'sync', 'applied', 'ready', 'failed', 'preDelete', 'postDelete'] as const;
export type HookPhase = (typeof HOOK_PHASES)[number];

/** What is happening to a cluster's content as a whole. */
export const HOOK_OCCASIONS = ['install', 'upgrade', 'delete'] as const;
export type HookOccasion = (typeof HOOK_OCCASIONS)[number];

interface Trigger {
  phase: HookPhase;
  /** @default any occasion that has the phase */
  only?: HookOccasion;
}

export interface Hook {
  /** Whose rules it follows. The two differ in what runs side by side, and in what is waited for. */
  tool: 'Helm' | 'Argo CD';
  /** Empty for a hook that never runs here, such as a test. */
  triggers: Trigger[];
  deleteOnSuccess: boolean;
  deleteOnFailure: boolean;
}

export interface Timing {
  /** For a hook, this is its place within its phase. */
  wave: number;
  hook?: Hook | undefined;
}

type Annotations = Readonly<Record<string, unknown>> | null | undefined;

/** The keys are in lower case. Going back to earlier content is an upgrade, so rollback hooks never run. */
const TRIGGERS: Record<Hook['tool'], Record<string, Trigger[]>> = {
  Helm: {
    'pre-install': [{ phase: 'pre', only: 'install' }],
    'pre-upgrade': [{ phase: 'pre', only: 'upgrade' }],
    'post-install': [{ phase: 'applied', only: 'install' }],
    'post-upgrade': [{ phase: 'applied', only: 'upgrade' }],
    'pre-delete': [{ phase: 'preDelete' }],
    'post-delete': [{ phase: 'postDelete' }],
    'pre-rollback': [],
    'post-rollback': [],
    test: [],
    'test-success': [],
    'test-failure': [],
    'crd-install': [],
  },
  'Argo CD': {
    presync: [{ phase: 'pre' }],
    sync: [{ phase: 'sync' }],
    postsync: [{ phase: 'ready' }],
    syncfail: [{ phase: 'failed' }],
    predelete: [{ phase: 'preDelete' }],
    postdelete: [{ phase: 'postDelete' }],
    skip: [],
  },
};

export function hasHookAnnotation(annotations: Annotations): boolean {
  return (annotations?.[HELM_HOOK] ?? annotations?.[ARGO_HOOK] ?? undefined) !== undefined;
}

/** Throws for a wave of ours that is no integer, and for a hook that names no known moment. */
export function timingOf(annotations: Annotations): Timing {
  const hook = hookOf(annotations);
  const ours = annotations?.[WAVE];
  if (ours !== undefined && integerIn(ours) === undefined) {
    throw new PermanentObjectError(
      'InvalidManifest',
      `its annotation ${WAVE} must be an integer in quotes, like "-1".`,
    );
  }
  // Helm and Argo CD both take a weight that they cannot read for 0.
  const weight = hook && integerIn(annotations?.['helm.sh/hook-weight']);
  const argoWave = integerIn(annotations?.[ARGO_WAVE]);
  const theirs = hook?.tool === 'Helm' ? (weight ?? argoWave) : (argoWave ?? weight);
  return { wave: integerIn(ours) ?? theirs ?? 0, hook };
}

/**
 * Helm's annotation wins over Argo CD's. A chart that has both puts Helm's on all its hooks, and Argo
 * CD's often only on the Jobs, which would then be separated from their accounts and roles.
 */
function hookOf(annotations: Annotations): Hook | undefined {
  if (!hasHookAnnotation(annotations)) return undefined;
  const tool = annotations?.[HELM_HOOK] === undefined ? 'Argo CD' : 'Helm';
  const annotation = tool === 'Helm' ? HELM_HOOK : ARGO_HOOK;
  const triggers = wordsIn(annotations?.[annotation]).flatMap((word) => {
    if (Object.hasOwn(TRIGGERS[tool], word)) return TRIGGERS[tool][word] ?? [];
    throw new PermanentObjectError(
      'InvalidManifest',
      `its annotation ${annotation} has "${bounded(word, 60)}", which is no hook of ${tool}. Correct it.`,
    );
  });
  const policies = wordsIn(annotations?.[`${annotation}-delete-policy`]).map((word) => word.replaceAll('-', ''));
  return {
    tool,
    triggers,
    deleteOnSuccess: policies.includes('hooksucceeded'),
    deleteOnFailure: policies.includes('hookfailed'),
  };
}

function wordsIn(list: unknown): string[] {
  return String(list ?? '')
    .split(',')
    .map((word) => word.trim().toLowerCase())
    .filter(Boolean);
}

function integerIn(text: unknown): number | undefined {
  return /^\s*[-+]?\d{1,9}\s*$/.test(String(text)) ? Number(text) : undefined;
}

/**
 * The object's name at each moment when a manifest needs it. Two manifests may name one object if they
 * share no claim. Charts do that with a Job for an install and another for an upgrade, and with an
 * account that is created early for a hook.
 */
export function claimsOf(identifier: Identifier, hook: Hook | undefined): string[] {
  const whileApplied = (['sync', 'applied', 'ready', 'failed'] as const).map((phase): Trigger => ({ phase }));
  return (hook?.triggers ?? whileApplied).flatMap(({ phase, only }) =>
    (only ? [only] : ['install', 'upgrade']).map((occasion) => `${identityOf(identifier)} ${phase} ${occasion}`),
  );
}
