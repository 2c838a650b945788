"""A real MLflow server on loopback that asks for a password."""

import base64
import os
import threading
import uuid
from contextlib import contextmanager
from unittest import mock

from werkzeug.serving import make_server


class Server:
    """The server's application. `uri` is its address, with the password."""

    def __init__(self, folder):
        self.folder = folder
        self.password = uuid.uuid4().hex
        self.refuses_uploads = False
        self.is_down = False
        self.before_answer = lambda request: None

    def __call__(self, request, respond):
        from mlflow import server

        self.before_answer(request)
        if self.is_down:
            respond("503 Service Unavailable", [])
            return [b"down"]
        wanted = "Basic " + base64.b64encode(f"ann:{self.password}".encode()).decode()
        if request.get("HTTP_AUTHORIZATION") != wanted:
            respond("401 Unauthorized", [])
            return [b"wrong password"]
        if self.refuses_uploads and request["REQUEST_METHOD"] == "PUT":
            respond("413 Content Too Large", [])
            return [b"too large"]
        return server.app(request, respond)


@contextmanager
def mlflow_server(folder):
    """Yields the `Server`. A process has only one `folder`, since MLflow keeps its stores in globals."""
    from mlflow import server

    variables = {
        server.BACKEND_STORE_URI_ENV_VAR: f"sqlite:///{folder}/mlflow.db",
        server.ARTIFACT_ROOT_ENV_VAR: "mlflow-artifacts:/",
        server.ARTIFACTS_DESTINATION_ENV_VAR: str(folder / "artifacts"),
        server.SERVE_ARTIFACTS_ENV_VAR: "true",
    }
    application = Server(folder)
    http = make_server("127.0.0.1", 0, application, threaded=True)
    application.uri = f"http://ann:{application.password}@127.0.0.1:{http.server_port}"
    threading.Thread(target=http.serve_forever, daemon=True).start()
    with mock.patch.dict(os.environ, variables):
        yield application
    http.shutdown()
