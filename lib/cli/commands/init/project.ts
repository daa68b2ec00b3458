// The files of a new project. Its reconciler, sample object and test are copied from
// `examples/site`, so the tests of that example cover them.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { PACKAGE, packageRoot } from './origin.ts';

const readPackageFile = (path: string): string => readFileSync(join(packageRoot, path), 'utf8');
const json = (value: object): string => `${JSON.stringify(value, null, 2)}\n`;

/** A deployment's name is the project's and the stage's, and may have 28 characters in all. */
const NAME_LIMIT = 16;

/** Turns a folder's name into one that npm, CloudFormation and SQS all accept. */
export function projectName(folder: string): string {
  const words = folder
    .normalize('NFKD')
    .replace(/\p{M}/gu, '')
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-');
  return (
    words
      .replace(/^[^a-z]+/, '')
      .slice(0, NAME_LIMIT)
      .replace(/-$/, '') || 'controllers'
  );
}

/** The contents of each file, by its path within the project. */
export function projectFiles(name: string, origin: string): Record<string, string> {
  return {
    'reconcilers/site.ts': readPackageFile('examples/site/reconciler.ts'),
    'reconcilers/site.test.ts': readPackageFile('examples/site/reconciler.test.ts').replace(
      './reconciler.ts',
      './site.ts',
    ),
    'samples/site.yaml': readPackageFile('examples/site/site.yaml'),
    'outrigger.config.ts': configOf(name),
    'app.ts': APP,
    'cdk.json': json({ app: 'npx --no -- outrigger exec -- node app.ts' }),
    'package.json': json(packageJsonOf(name, origin)),
    'tsconfig.json': json(TSCONFIG),
    '.gitignore': 'node_modules/\n.outrigger/\ncdk.out/\n',
    // npm would otherwise install a clone as a symbolic link. The clone would then use its own
    // copies of zod and CDK, whose types are incompatible with the project's copies.
    ...(origin.startsWith('file:') && { '.npmrc': 'install-links=true\n' }),
    'README.md': readmeOf(name),
  };
}

/** The project gets the versions of its dependencies that this package is tested with. */
function packageJsonOf(name: string, origin: string): object {
  const { dependencies, devDependencies } = JSON.parse(readPackageFile('package.json'));
  const versions = (...names: string[]): object =>
    Object.fromEntries(names.map((each) => [each, dependencies[each] ?? devDependencies[each]]));
  return {
    name,
    private: true,
    type: 'module',
    scripts: { dev: 'outrigger dev', test: 'outrigger test -- node --test', typecheck: 'tsc' },
    dependencies: { [PACKAGE]: origin, ...versions('zod') },
    devDependencies: versions('@types/node', 'aws-cdk', 'aws-cdk-lib', 'constructs', 'typescript'),
  };
}

const TSCONFIG = {
  compilerOptions: {
    target: 'es2024',
    lib: ['esnext'],
    module: 'nodenext',
    types: ['node'],
    strict: true,
    erasableSyntaxOnly: true,
    verbatimModuleSyntax: true,
    allowImportingTsExtensions: true,
    skipLibCheck: true,
    noEmit: true,
  },
  exclude: ['node_modules', 'cdk.out'],
};

const APP = `import { App } from 'aws-cdk-lib';
import { addStacks, loadConfig } from 'outrigger-k8s/cdk';

const app = new App();
for (const deployment of await loadConfig()) addStacks(app, deployment);
`;

function configOf(name: string): string {
  return `import { defineConfig } from 'outrigger-k8s/cdk';

export default defineConfig({
  name: '${name}',
  reconcilers: ['reconcilers/site.ts'],
  // Add 'work', 'resource-binding', 'component', 'bundle', 'operation' or 'environment-request' to run those too.
  builtIns: [],
  stages: {
    // Before you deploy, put in your own account, region and EKS cluster.
    prod: { account: '111111111111', region: 'us-east-1', clusters: [{ name: 'hub', eks: {} }] },
  },
});
`;
}

function readmeOf(name: string): string {
  return `# ${name}

Kubernetes controllers that run on SQS and Lambda, built with Outrigger.

\`\`\`sh
npm test            # on a real API server
npm run dev         # a cluster, queues and functions on this machine; reloads when you save
npm run typecheck
npx cdk synth       # what would be deployed
\`\`\`

While \`npm run dev\` runs, in a second terminal:

\`\`\`sh
source .outrigger/env
kubectl apply -f samples/site.yaml
kubectl get sites
\`\`\`

The manual is in \`node_modules/${PACKAGE}/docs\`. Begin with \`guides/reconcilers/tutorial.md\`.
`;
}
