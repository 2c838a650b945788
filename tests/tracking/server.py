"""A real MLflow server on loopback that asks for a password."""

import base64
import os
import threading
from contextlib import contextmanager
from unittest import mock

from werkzeug.serving import make_server


@contextmanager
def mlflow_server(folder, password):
    """Yields its address, with the password. One to a process, since MLflow keeps its stores in globals."""
    from mlflow import server

    wanted = "Basic " + base64.b64encode(f"ann:{password}".encode()).decode()

    def guarded(request, respond):
        if request.get("HTTP_AUTHORIZATION") == wanted:
            return server.app(request, respond)
        respond("401 Unauthorized", [])
        return [b"wrong password"]

    variables = {
        server.BACKEND_STORE_URI_ENV_VAR: f"sqlite:///{folder}/mlflow.db",
        server.ARTIFACT_ROOT_ENV_VAR: "mlflow-artifacts:/",
        server.ARTIFACTS_DESTINATION_ENV_VAR: str(folder / "artifacts"),
        server.SERVE_ARTIFACTS_ENV_VAR: "true",
    }
    http = make_server("127.0.0.1", 0, guarded, threaded=True)
    threading.Thread(target=http.serve_forever, daemon=True).start()
    with mock.patch.dict(os.environ, variables):
        yield f"http://ann:{password}@127.0.0.1:{http.server_port}"
    http.shutdown()
