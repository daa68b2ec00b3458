// `import` writes TypeScript for somebody else's CRDs. `import.ts` is the command, `kinds.ts` writes the
// module, and `json-schema.ts` prepares a CRD's schema for the library that turns it into types.
import type { Command } from 'commander';
import { collect } from '../../arguments.ts';

export function addImportCommand(program: Command): void {
  program
    .command('import')
    .description('Print typed kinds for the CRDs in some files, as a TypeScript module. It needs no cluster.')
    .argument('<file...>', 'a YAML or JSON file, a folder, or - for standard input')
    .option('--kind <name>', 'only this kind, such as Certificate; may be repeated', collect)
    .option('-o, --output <file>', 'write to this file, which must be new or from an earlier import')
    .action(async (files, options) => (await import('./import.ts')).importKinds(files, options));
}
