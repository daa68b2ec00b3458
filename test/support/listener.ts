/**
 * A request listener for which a client that hangs up in the middle of its request is no error, as it is
 * none for a real server. Any other error still fails the run.
 */
export const toleratingHangUps = (listener) => (request, response) =>
  listener(request, response).catch((error) => {
    if (error !== request.errored) throw error;
  });
