from hypothesis import example, given
from hypothesis import strategies as st

from appliance.errors import UnreadableSeriesError
from appliance.reports.wording import describe_failure, printable


@given(st.text())
@example("\x1b[2J\x9b\u202e\r\n")
def test_any_text_becomes_printable(text):
    assert printable(text).isprintable()


def test_ordinary_text_is_left_alone():
    assert printable("Müller [山田] \\ 1") == "Müller [山田] \\ 1"


def test_only_our_own_messages_are_quoted():
    assert describe_failure(UnreadableSeriesError("Send it again.")) == "Send it again."
    assert "DOE" not in describe_failure(KeyError("DOE^JANE"))
