"""An ApiClient whose requests are served from memory, for operator tests without a cluster."""

import copy
import itertools
import json
from datetime import UTC, datetime

from streamjob_api.kubernetes.rest import RESOURCES_BY_KIND, ApiError
from streamjob_operator.controller.client import ApiClient

NAMESPACE = "namespace"
_KINDS_BY_PLURAL = {plural: kind for kind, (_, plural) in RESOURCES_BY_KIND.items()}


class FakeApiClient(ApiClient):
    """Stores the objects of one namespace, and enforces UID and resourceVersion preconditions."""

    def __init__(self):
        super().__init__(connection=None)
        self.objects = {}  # by kind and name
        self.logs = {}  # by Pod name; the request for any other log times out
        self.stale_lists = {}  # by kind: the items that a list request returns
        self.errors = {}  # by method and kind: the exception that each request raises
        self.hooks = {}  # by method and kind: a function to call once, before the next request
        self.writes = []  # the method and kind of each successful write request
        self._sequence = itertools.count(1)

    def store_object(self, kind, resource):
        """Create or replace an object, with a new resourceVersion. Return the stored object."""
        version = str(next(self._sequence))
        defaults = {
            "name": f"generated-{version}",
            "uid": f"uid-{version}",
            "generation": 1,
            "creationTimestamp": datetime.now(UTC).isoformat(),
        }
        stored = {"status": {}} | copy.deepcopy(resource)
        stored["metadata"] = defaults | stored["metadata"]
        stored["metadata"] |= {"namespace": NAMESPACE, "resourceVersion": version}
        self.objects[kind, stored["metadata"]["name"]] = stored
        return stored

    def list_stored(self, kind):
        return [item for (item_kind, _), item in self.objects.items() if item_kind == kind]

    async def _send_request(self, method, path, *, query=None, body=None, **_):
        segments = path.partition(f"/namespaces/{NAMESPACE}/")[2].split("/")
        plural, name, subresource = [*segments, "", ""][:3]
        kind = _KINDS_BY_PLURAL[plural]
        if hook := self.hooks.pop((method, kind), None):
            hook()
        if error := self.errors.get((method, kind)):
            raise error
        if subresource == "log":
            if name not in self.logs:
                raise TimeoutError
            return self.logs[name].encode()
        if method == "GET":
            result = self._require_object(kind, name) if name else self._build_list(kind, query)
            return json.dumps(result).encode()
        self._apply_write(method, kind, name, body)
        self.writes.append((method, kind))
        return json.dumps(self.objects.get((kind, name), {})).encode()

    def _build_list(self, kind, query):
        items = self.stale_lists.get(kind, self.list_stored(kind))
        return {"items": [item for item in items if _is_selected(item, query["labelSelector"])]}

    def _apply_write(self, method, kind, name, body):
        match method:
            case "POST":
                if (kind, body["metadata"].get("name")) in self.objects:
                    raise ApiError(409, f"{kind} already exists")
                self.store_object(kind, body)
            case "PUT":
                stored = self._require_object(kind, name, body["metadata"])
                self.store_object(kind, stored | {"status": body["status"]})
            case "PATCH":
                stored = self._require_object(kind, name)
                self.store_object(kind, stored | {"spec": stored["spec"] | body["spec"]})
            case "DELETE":
                self._require_object(kind, name, body["preconditions"])
                del self.objects[kind, name]

    def _require_object(self, kind, name, preconditions=None):
        if (kind, name) not in self.objects:
            raise ApiError(404, f"{kind} {name} not found")
        stored = self.objects[kind, name]
        if any(stored["metadata"][key] != value for key, value in (preconditions or {}).items()):
            raise ApiError(409, f"{kind} {name} has been modified")
        return stored


def _is_selected(resource, label_selector):
    labels = resource["metadata"].get("labels", {})
    terms = (term.partition("=") for term in label_selector.split(",") if term)
    return all(key in labels and value in ("", labels[key]) for key, _, value in terms)
