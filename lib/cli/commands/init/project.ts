// The files of a new project. Its reconciler, sample and test are the example's own, so they are tested with it.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { PACKAGE, packageRoot } from './origin.ts';

const own = (path: string): string => readFileSync(join(packageRoot, path), 'utf8');
const json = (value: object): string => `${JSON.stringify(value, null, 2)}\n`;

/** Leaves room for a stage within the 28 characters of a deployment's name. */
const NAME_LIMIT = 16;

/** A folder's name, made fit for npm, CloudFormation and SQS. */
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

/** By path within the project. */
export function projectFiles(name: string, origin: string): Record<string, string> {
  return {
    'reconcilers/site.ts': own('examples/site/reconciler.ts'),
    'reconcilers/site.test.ts': own('examples/site/reconciler.test.ts').replace('./reconciler.ts', './site.ts'),
    'samples/site.yaml': own('examples/site/site.yaml'),
    'outrigger.config.ts': configOf(name),
    'app.ts': APP,
    'cdk.json': json({ app: 'npx --no -- outrigger exec -- node app.ts' }),
    'package.json': json(manifestOf(name, origin)),
    'tsconfig.json': json(TSCONFIG),
    '.gitignore': 'node_modules/\n.outrigger/\ncdk.out/\n',
    // Linked, a clone would bring its own zod and CDK, whose types do not mix with the project's.
    ...(origin.startsWith('file:') && { '.npmrc': 'install-links=true\n' }),
    'README.md': readmeOf(name),
  };
}

/** The versions are those that we are tested with. */
function manifestOf(name: string, origin: string): object {
  const { dependencies, devDependencies } = JSON.parse(own('package.json'));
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
  // Add 'work', 'resource-binding', 'component', 'operation' or 'environment-request' to run those too.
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
