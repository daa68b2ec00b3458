#!/usr/bin/env node
// The `outrigger` command.
import { join } from 'node:path';
import { isCheckout, launch, root } from './launch.mjs';

// Node refuses to strip types under node_modules, so an installed package runs its compiled copy.
await launch(() => join(root, isCheckout ? 'lib/cli/main.ts' : 'dist/lib/cli/main.js'), process.argv.slice(2));
