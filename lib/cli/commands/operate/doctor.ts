import { parseDuration } from '../../../api/values/duration.ts';
import { bounded, counted, oneLine } from '../../../api/values/text.ts';
import { shellWord } from '../../../core/shell.ts';
import type { CheckResult } from '../../../doctor/check.ts';
import { diagnose } from '../../../doctor/diagnose.ts';
import { clusterNamed, type DeploymentOptions, openDeployment } from '../../deployment/deployment.ts';
import { functionsOf } from '../../deployment/functions.ts';

export interface DoctorOptions extends DeploymentOptions {
  cluster?: string;
  timeout: string;
  probe: boolean;
  json?: boolean;
}

const SUBJECTS_SHOWN = 4;

export async function doctor(options: DoctorOptions): Promise<void> {
  const deployment = await openDeployment(options);
  const { settings } = deployment;
  const choice = Object.entries(deployment.aws).flatMap(([flag, value]) => (value ? [`--${flag}`, value] : []));
  const aws = (...words: string[]): string => ['aws', ...words, ...choice].map(shellWord).join(' ');
  const findings = await diagnose(
    { ...deployment, aws, functions: functionsOf(deployment) },
    {
      clusters: options.cluster === undefined ? settings.clusters : [clusterNamed(settings, options.cluster)],
      probeMs: options.probe ? parseDuration(options.timeout) : undefined,
      onStage: (text) => process.stderr.isTTY && console.error(`${text}…`),
    },
  );
  console.log(options.json ? JSON.stringify(findings, null, 2) : describeFindings(deployment.title, findings));
  if (findings.some(({ status }) => status === 'broken' || status === 'unknown')) process.exitCode = 1;
}

/** Findings that differ only in their subject share a line, so that 200 sound clusters do not hide one that is not. */
export function describeFindings(title: string, findings: readonly CheckResult[]): string {
  const groups = Map.groupBy(findings, ({ subject: _, ...rest }) => JSON.stringify(rest));
  return [`Deployment ${title}`, ...[...groups.values()].map(describeAlike), '', conclusionOf(findings)].join('\n');
}

function describeAlike(alike: CheckResult[]): string {
  const { hop, status, detail, fix } = alike[0] as CheckResult;
  const subjects = alike.map(({ subject }) => oneLine(subject));
  const more = fix ? 0 : subjects.length - SUBJECTS_SHOWN;
  const named = more > 1 ? `${subjects.slice(0, SUBJECTS_SHOWN).join(', ')} and ${more} more` : subjects.join(', ');
  const head = `${(status === 'broken' ? 'BROKEN' : status).padEnd(8)}${hop.padEnd(12)}${named}`;
  if (!fix) return `${head}: ${oneLine(detail)}`;
  return `${head}\n${`${bounded(detail, 4000)}\nFix: ${bounded(fix, 4000)}`.replace(/^/gm, ' '.repeat(8))}`;
}

function conclusionOf(findings: readonly CheckResult[]): string {
  const having = (status: CheckResult['status']): CheckResult[] =>
    findings.filter((finding) => finding.status === status);
  const [first] = having('broken');
  if (first) return `Broken at ${first.hop} (${oneLine(first.subject)}). Mend that first, then run this again.`;
  const open = having('unknown').length;
  if (open > 0) return `No fault was found, but ${counted(open, 'check')} could not be made.`;
  const notes = [
    ...(having('warning').length > 0 ? [counted(having('warning').length, 'warning')] : []),
    ...(having('skipped').length > 0 ? [`${counted(having('skipped').length, 'check')} skipped`] : []),
  ];
  return notes.length > 0 ? `No fault was found: ${notes.join(', ')}.` : 'Every hop works.';
}
