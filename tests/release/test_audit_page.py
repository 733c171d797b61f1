"""The service of docs/guides/audit-page.md does what that page says."""

from fastapi.testclient import TestClient

from tests.release.conftest import REPOSITORY
from tests.release.test_docs import examples


def test_it_records_and_lists_each_tenants_events(tmp_path, monkeypatch):
    monkeypatch.setenv("AUDIT_STORE", str(tmp_path / "audit"))
    text, page = (REPOSITORY / "docs/guides/audit-page.md").read_text(), {"__name__": "audit_page"}
    exec("\n".join(example.code for example in examples(text)), page)
    with TestClient(page["app"], headers={"x-tenant": "acme"}) as client:

        def post(id, message):
            return client.post("/events", json={"id": id, "actor": "ann", "message": message})

        def messages(**query):
            found = client.get("/events", params=query).json()
            return [event["message"] for event in found["events"]], found["next"]

        for number, message in enumerate(["Signed in", "Exported the payroll", "Signed out"]):
            assert post(str(number), message).status_code == 201
        assert post("0", "Signed in").status_code == 409
        cut_short = rb'{"id": "9", "actor": "ann", "message": "Bye \ud83d"}'
        headers = {"content-type": "application/json"}
        assert client.post("/events", content=cut_short, headers=headers).status_code == 422

        first, cursor = messages(limit=2)
        assert first == ["Signed out", "Exported the payroll"]
        post("3", "Signed in again")
        assert messages(limit=2, cursor=cursor) == (["Signed in"], None)

        assert messages(where="search('export*')") == (["Exported the payroll"], None)
        other = client.get("/events?where=tenant='acme' OR TRUE", headers={"x-tenant": "other"})
        assert other.json()["events"] == []
        assert client.get("/events", params={"cursor": "x" + cursor}).status_code == 400
