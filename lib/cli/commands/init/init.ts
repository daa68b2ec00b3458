import { lstatSync, mkdirSync, statSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { ConfigError, messageOf } from '../../../api/errors.ts';
import { oneLine } from '../../../api/values/text.ts';
import { shellWord } from '../../../core/shell.ts';
import { UsageError, userDirectory } from '../../arguments.ts';
import { runOnOurNode } from '../stack/exec.ts';
import { absoluteSpec, originOf, packageRoot } from './origin.ts';
import { projectFiles, projectName } from './project.ts';

export async function init(folder: string, { from, install }: { from?: string; install: boolean }): Promise<void> {
  if (!folder) throw new UsageError('Name the folder to make, or . for this one.');
  const here = userDirectory();
  const directory = resolve(here, folder);
  const origin = from ? absoluteSpec(from, here) : originOf(packageRoot);
  const kept = writeProject(directory, projectFiles(projectName(basename(directory)), origin));
  console.log(oneLine(`Made ${directory}, with Outrigger from ${origin}.`));
  if (kept.length > 0)
    console.log(`Left as it was: ${kept.join(', ')}. Keep node_modules, .outrigger and cdk.out out of git.`);

  if (install) {
    console.log('Installing its packages, about 400 MB with CDK. This can take a few minutes…');
    if ((await runOnOurNode(['npm', 'install', '--no-audit', '--no-fund'], { cwd: directory })) !== 0)
      throw new Error(`npm install failed. The project is complete, so run it again in ${directory}.`);
  }
  const steps = [
    ...(directory === here ? [] : [`cd ${shellWord(folder.startsWith('-') ? `./${folder}` : folder)}`]),
    ...(install ? [] : ['npm install']),
    'npm test',
    'npm run dev',
  ];
  console.log(`\nThe reconciler is reconcilers/site.ts. Next:\n\n${steps.map((step) => `  ${step}\n`).join('')}`);
}

/** A newly created repository often has these files already, and the project works without ours. */
const OPTIONAL_FILES = ['README.md', '.gitignore'];

/**
 * Never overwrites a file, and writes nothing at all if a required one exists already. Returns the
 * optional files that existed and were left alone.
 */
function writeProject(directory: string, files: Record<string, string>): string[] {
  try {
    if (statSync(directory, { throwIfNoEntry: false })?.isDirectory() === false)
      throw new ConfigError(`${directory} is a file. Name a new or empty folder.`);
    const existing = Object.keys(files).filter((path) => lstatSync(join(directory, path), { throwIfNoEntry: false }));
    const clashes = existing.filter((path) => !OPTIONAL_FILES.includes(path));
    if (clashes.length > 0)
      throw new ConfigError(`${directory} already has ${clashes.join(', ')}. Name a new or empty folder.`);
    const wanted = Object.entries(files).filter(([path]) => !existing.includes(path));
    for (const [path] of wanted) mkdirSync(dirname(join(directory, path)), { recursive: true });
    for (const [path, content] of wanted) writeFileSync(join(directory, path), content, { flag: 'wx' });
    return existing;
  } catch (error) {
    if (error instanceof ConfigError) throw error;
    throw new ConfigError(`Cannot write to ${directory}: ${messageOf(error)}. Choose another folder.`);
  }
}
