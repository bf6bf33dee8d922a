"""Keeps a job on the runtime image that it started with, since work files differ between versions.

The image's name is recorded at the first launch. A tag can be rebuilt, so the image ID is recorded
as soon as a Pod reports it. Later Pods request that ID if a node can resolve it, and are otherwise
compared with it.
"""

import re
from collections.abc import Sequence

from streamjob_api.errors import Failure
from streamjob_api.kubernetes.labels import WORKER_CONTAINER
from streamjob_api.kubernetes.pod_status import list_container_statuses
from streamjob_api.model import KubernetesObject
from streamjob_api.reasons import Reason
from streamjob_api.v1alpha1.status import JobStatus, RuntimeImage

COPY_CONTAINER = "copy-runtime"  # the init container that copies the runtime into a custom image

_LOCAL_ID_PATTERN = re.compile(r"sha256:[0-9a-f]{64}")
_DOCKER_HUB_PREFIX_PATTERN = re.compile(r"^((index\.)?docker\.io/)?(library/)?")
_TAG_PATTERN = re.compile(r":[^:/]+$")
_RESTART_HINT = "run the job again with `kubectl replace --force -f FILE`"


def has_launched_stage(status: JobStatus) -> bool:
    return any(stage.start_time for stage in status.stages)


def resolve_runtime_image(
    recorded: RuntimeImage | None,
    batch_jobs: Sequence[KubernetesObject],
    pods: Sequence[KubernetesObject],
) -> RuntimeImage | None:
    """Complete `recorded` from the oldest of a job's `batch_jobs` and `pods`."""
    if recorded and recorded.id:
        return recorded
    pods = _sort_by_age(pods)
    # A Job's template takes precedence, because an admission webhook may rewrite a Pod's image.
    templates = [*(batch_job["spec"]["template"] for batch_job in _sort_by_age(batch_jobs)), *pods]
    if not recorded and not templates:
        return None
    name = recorded.name if recorded else _get_runtime_container(templates[0])["image"]
    return RuntimeImage(name=name, id=next(filter(None, map(_get_image_id, pods)), ""))


def get_template_image(batch_job: KubernetesObject) -> RuntimeImage:
    return RuntimeImage(name=_get_runtime_container(batch_job["spec"]["template"])["image"])


def pin_template(template: KubernetesObject, image: RuntimeImage) -> None:
    """Set the runtime's container in the Pod `template` to `image`, in place."""
    container = _get_runtime_container(template)
    container["image"] = _get_immutable_reference(image) or image.name
    if _LOCAL_ID_PATTERN.fullmatch(container["image"]):
        container["imagePullPolicy"] = "Never"  # a pull would treat `sha256` as a repository name


def find_image_mismatch(
    image: RuntimeImage | None, pods: Sequence[KubernetesObject]
) -> Failure | None:
    """Return a failure if one of `pods` has started on a runtime other than `image`."""
    if image is None or not image.id:
        return None
    for pod in pods:
        image_id = _get_image_id(pod)
        # A node may report another of the image's digests than the one that the Pod requested.
        is_pinned = _get_runtime_container(pod)["image"] == _get_immutable_reference(image)
        if image_id and not is_pinned and _are_different_images(image_id, image.id):
            return Failure(
                reason=Reason.RUNTIME_CHANGED,
                message=f"the job started on {image.name} with image ID {image.id}, but Pod "
                f"{pod['metadata']['name']} has image ID {image_id}",
                hint=f"{_RESTART_HINT}, and give each build of the runtime image its own tag",
            )
    return None


def build_unknown_image_failure() -> Failure:
    return Failure(
        reason=Reason.RUNTIME_CHANGED,
        message="an earlier operator started this job without recording its runtime image, and "
        "none of its batch Jobs or Pods is left to identify the image",
        hint=_RESTART_HINT,
    )


def _sort_by_age(resources: Sequence[KubernetesObject]) -> list[KubernetesObject]:
    return sorted(resources, key=lambda resource: resource["metadata"]["creationTimestamp"])


def _get_runtime_container(pod: KubernetesObject) -> KubernetesObject:
    """Return the container that has the runtime image, of a Pod or a Pod template."""
    containers: list[KubernetesObject] = [
        *pod["spec"].get("initContainers", []),
        *pod["spec"]["containers"],
    ]
    return next(item for item in containers if item["name"] in (COPY_CONTAINER, WORKER_CONTAINER))


def _get_image_id(pod: KubernetesObject) -> str:
    """Return the runtime's image ID, or "" if its container has not been created."""
    container_name = _get_runtime_container(pod)["name"]
    for status in list_container_statuses(pod):
        if status["name"] == container_name:
            # cri-dockerd adds the prefix `docker://` or `docker-pullable://`.
            return str(status.get("imageID", "")).rpartition("://")[2]
    return ""


def _get_immutable_reference(image: RuntimeImage) -> str | None:
    """Return a reference by digest or by local ID, or None if a node may not resolve `image.id`.

    For example, `kind load` produces digests in a repository `import-DATE` that does not exist.
    """
    if "@" in image.name:
        return image.name
    if _LOCAL_ID_PATTERN.fullmatch(image.id):
        return image.id
    id_repository, _, digest = image.id.partition("@")
    repository = _TAG_PATTERN.sub("", image.name)
    is_same_repository = _normalize_repository(id_repository) == _normalize_repository(repository)
    return f"{repository}@{digest}" if digest and is_same_repository else None


def _normalize_repository(repository: str) -> str:
    return _DOCKER_HUB_PREFIX_PATTERN.sub("", repository)


def _are_different_images(first_id: str, second_id: str) -> bool:
    """A manifest digest (`REPOSITORY@DIGEST`) cannot be compared with a local ID."""
    is_comparable = ("@" in first_id) == ("@" in second_id)
    return is_comparable and first_id.rpartition(":")[2] != second_id.rpartition(":")[2]
