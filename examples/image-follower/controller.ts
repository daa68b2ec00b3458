// Keeps a Deployment's containers on the image that a tag in ECR points to. A push wakes it.
import { DescribeImagesCommand, ECRClient } from '@aws-sdk/client-ecr';
import { Deployment, defineController, type Live, ready } from 'outrigger-k8s';

const FOLLOW = 'example.com/follow';
const ecr = new ECRClient();

/** The annotation's value is like `shop:stable`. */
const followedBy = ({ metadata }: Live<unknown>): string => metadata.annotations?.[FOLLOW] ?? '';

export default defineController(Deployment, {
  name: 'image-follower',
  select: { annotation: FOLLOW },
  rules: [{ apiGroups: ['apps'], resources: ['deployments'], verbs: ['patch'] }],
  awsEvents: [
    {
      pattern: { source: ['aws.ecr'], detail: { 'action-type': ['PUSH'], result: ['SUCCESS'] } },
      matches: ({ detail }, object) => followedBy(object) === `${detail['repository-name']}:${detail['image-tag']}`,
    },
  ],
  async reconcile(deployment, { kube, signal }) {
    // The event is only a hint, and may be late or lost, so ECR is asked where the tag points now.
    const [repositoryName, imageTag = 'latest'] = followedBy(deployment).split(':');
    const question = new DescribeImagesCommand({ repositoryName, imageIds: [{ imageTag }] });
    const [{ imageDigest } = {}] = (await ecr.send(question, { abortSignal: signal })).imageDetails ?? [];
    const containers = deployment.spec?.template.spec?.containers ?? [];
    const pinned = containers.map((container) => {
      const [uri = ''] = container.image?.split(/[:@]/) ?? [];
      const follows = uri.slice(uri.indexOf('/') + 1) === repositoryName;
      return follows ? { ...container, image: `${uri}@${imageDigest}` } : container;
    });
    if (pinned.some(({ image }, index) => image !== containers[index]?.image)) {
      // The patch replaces the whole list, so the version makes it fail if somebody else has edited that.
      const metadata = { resourceVersion: deployment.metadata.resourceVersion };
      await kube.patch(Deployment, deployment.metadata, {
        metadata,
        spec: { template: { spec: { containers: pinned } } },
      });
    }
    return ready();
  },
});
