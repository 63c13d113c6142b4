"""A get that is answered from memory takes the same rights as any other."""

import calls
from calls import fails
from tokens import as_token, entry, write_tokens


def test_another_callers_get_lets_no_stranger_in(start_server, tmp_path):
    tokens = entry("owner", {"team": "write"}), entry("stranger", {"other": "admin"})
    server = start_server("--tokens", write_tokens(tmp_path / "tokens.json", *tokens))
    owner = as_token(server, "owner")
    calls.put_number(owner, "team/m", 1)
    for _ in range(3):
        assert calls.get_number(owner, "team/m") == 1
        with fails("PERMISSION_DENIED", "PERMISSION_DENIED"):
            calls.get_number(as_token(server, "stranger"), "team/m")
        with fails("UNAUTHENTICATED", "UNAUTHENTICATED"):
            calls.get_number(server.stub, "team/m")
    assert server.log().count("refused: ") == 6
