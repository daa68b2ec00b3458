import type { Command } from 'commander';
import { withOwnCluster } from '../arguments.ts';

export function addDemoCommand(program: Command): void {
  withOwnCluster(program.command('demo'))
    .description('A short tour on three embedded clusters: roll out, drift, redrive, roll back, plan, approve.')
    .action(async (options) => (await import('./demo.ts')).demo(options));
}
