import { parseDuration } from '../../../api/values/duration.ts';
import { bounded, counted, oneLine } from '../../../api/values/text.ts';
import { shellWord } from '../../../core/shell.ts';
import type { CheckResult } from '../../../doctor/check.ts';
import { diagnose } from '../../../doctor/diagnose.ts';
import { clusterNamed, type DeploymentOptions, openDeployment } from '../../deployment/deployment.ts';
import { createFunctionClient } from '../../deployment/functions.ts';

export interface DoctorOptions extends DeploymentOptions {
  cluster?: string;
  timeout: string;
  probe: boolean;
  json?: boolean;
}

const MAX_SUBJECTS_SHOWN = 4;

export async function doctor(options: DoctorOptions): Promise<void> {
  const deployment = await openDeployment(options);
  const { settings } = deployment;
  const awsFlags = Object.entries(deployment.aws).flatMap(([flag, value]) => (value ? [`--${flag}`, value] : []));
  const aws = (...words: string[]): string => ['aws', ...words, ...awsFlags].map(shellWord).join(' ');
  const findings = await diagnose(
    { ...deployment, aws, functions: createFunctionClient(deployment) },
    {
      clusters: options.cluster === undefined ? settings.clusters : [clusterNamed(settings, options.cluster)],
      probeMs: options.probe ? parseDuration(options.timeout) : undefined,
      onStage: (text) => process.stderr.isTTY && console.error(`${text}…`),
    },
  );
  console.log(options.json ? JSON.stringify(findings, null, 2) : describeFindings(deployment.title, findings));
  if (findings.some(({ status }) => status === 'broken' || status === 'unknown')) process.exitCode = 1;
}

/**
 * Findings that differ only in their subject share a line, so that 200 healthy clusters do not hide
 * the one that is broken.
 */
export function describeFindings(title: string, findings: readonly CheckResult[]): string {
  const groups = Map.groupBy(findings, ({ subject: _, ...rest }) => JSON.stringify(rest));
  return [`Deployment ${title}`, ...[...groups.values()].map(describeGroup), '', conclusionOf(findings)].join('\n');
}

function describeGroup(group: CheckResult[]): string {
  const { hop, status, detail, fix } = group[0] as CheckResult;
  const subjects = group.map(({ subject }) => oneLine(subject));
  // A finding with a fix names all its subjects, because the user has to act on each.
  const more = fix ? 0 : subjects.length - MAX_SUBJECTS_SHOWN;
  const named = more > 1 ? `${subjects.slice(0, MAX_SUBJECTS_SHOWN).join(', ')} and ${more} more` : subjects.join(', ');
  const head = `${(status === 'broken' ? 'BROKEN' : status).padEnd(8)}${hop.padEnd(12)}${named}`;
  if (!fix) return `${head}: ${oneLine(detail)}`;
  const body = `${bounded(detail, 4000)}\nFix: ${bounded(fix, 4000)}`;
  return `${head}\n${body.replace(/^/gm, ' '.repeat(8))}`;
}

function conclusionOf(findings: readonly CheckResult[]): string {
  const having = (status: CheckResult['status']): CheckResult[] =>
    findings.filter((finding) => finding.status === status);
  const [first] = having('broken');
  if (first) return `Broken at ${first.hop} (${oneLine(first.subject)}). Fix that first, then run this again.`;
  const unchecked = having('unknown').length;
  if (unchecked > 0) return `No fault was found, but ${counted(unchecked, 'check')} could not be made.`;
  const notes = [
    ...(having('warning').length > 0 ? [counted(having('warning').length, 'warning')] : []),
    ...(having('skipped').length > 0 ? [`${counted(having('skipped').length, 'check')} skipped`] : []),
  ];
  return notes.length > 0 ? `No fault was found: ${notes.join(', ')}.` : 'Every hop works.';
}
