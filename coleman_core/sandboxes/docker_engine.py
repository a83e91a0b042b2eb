"""The connection to the Docker engine, and the images that it holds."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import docker
from docker.context import ContextAPI
from docker.errors import APIError, DockerException, ImageNotFound
from docker.utils import kwargs_from_env
from requests import RequestException

from coleman_core import progress
from coleman_core.errors import ColemanError
from coleman_core.sandboxes.base import Runtime, SandboxFailureError
from coleman_core.store.digests import digest_json

type ImageAttributes = dict[str, Any]


class _EngineClient(docker.APIClient):
    def merge_environment_settings(self, *args: Any, **kwargs: Any) -> Any:
        """requests would let REQUESTS_CA_BUNDLE replace the engine's own certificate authority."""
        return super().merge_environment_settings(*args, **kwargs) | {"verify": self.verify}


@contextmanager
def connect_engine() -> Iterator[docker.APIClient]:
    """Connect to DOCKER_HOST or, without it, to the current Docker context."""
    try:
        options = kwargs_from_env()
        client = _EngineClient(**(options if "base_url" in options else ContextAPI.kwargs_from_context() | options))
    except DockerException as error:
        raise SandboxFailureError(
            f"No Docker engine answers ({error!s:.300}). Start one, or set DOCKER_HOST. If you trust the code, "
            "`--sandbox process` runs it on this machine, with your network and your files."
        ) from error
    try:
        with client:
            yield client
    except (DockerException, RequestException, ConnectionError) as error:
        reason = getattr(error, "explanation", None) or error
        raise SandboxFailureError(
            f"The Docker engine failed: {reason!s:.300}. Fix the engine, then run again."
        ) from error


def get_engine_version() -> str:
    with connect_engine() as engine:
        return f"Docker {engine.info()['ServerVersion']}"


def compute_image_fingerprint(image: ImageAttributes) -> str:
    """Digest all of an image that reaches a role: its platform, layers, environment and volumes.

    An image's ID is the digest of its configuration in the classic image store, and of its manifest in the containerd
    store. This digest is the same in both.
    """
    config = image.get("Config") or {}
    layers = (image.get("RootFS") or {}).get("Layers") or []
    volumes = sorted(config.get("Volumes") or ())
    return digest_json([image["Os"], image["Architecture"], layers, config.get("Env") or [], volumes])


def get_image(engine: docker.APIClient, name: str, *, fetch: bool) -> ImageAttributes:
    with suppress(ImageNotFound):
        return _inspect_image(engine, name)
    _pull_image(engine, name, name, fetch=fetch)
    return _inspect_image(engine, name)


def get_planned_image_id(engine: docker.APIClient, runtime: Runtime, *, fetch: bool) -> str:
    """Return this engine's ID for the image that a plan pins."""
    if image_id := _find_planned_image_id(engine, runtime):
        return image_id
    _pull_image(engine, str(runtime.image), f"{runtime.image} ({runtime.image_id})", fetch=fetch)
    if image_id := _find_planned_image_id(engine, runtime):
        return image_id
    raise ColemanError(
        f"{runtime.image} is no longer the planned image {runtime.image_id}. Load that image, or choose a new trial."
    )


def _inspect_image(engine: docker.APIClient, reference: str) -> ImageAttributes:
    return dict(engine.inspect_image(reference))  # type: ignore[no-untyped-call]


def _find_planned_image_id(engine: docker.APIClient, runtime: Runtime) -> str | None:
    with suppress(ImageNotFound):
        return str(_inspect_image(engine, str(runtime.image_id))["Id"])
    for reference in (runtime.image, *engine.images(quiet=True)):
        with suppress(ImageNotFound):
            image = _inspect_image(engine, str(reference))
            if compute_image_fingerprint(image) == runtime.image_fingerprint:
                return str(image["Id"])
    return None


def _pull_image(engine: docker.APIClient, name: str, description: str, *, fetch: bool) -> None:
    if not fetch:
        raise ColemanError(
            f"The engine lacks the image {description}. Pass --fetch to pull it, or name another with --image."
        )
    with progress.track_task(f"Pulling {name}"):
        try:
            errors = [step["error"] for step in engine.pull(name, stream=True, decode=True) if "error" in step]
        except APIError as error:
            errors = [error.explanation]
    if errors:
        raise ColemanError(f"Could not pull {name}: {errors[0]:.200}. Check the network, or name another --image.")
