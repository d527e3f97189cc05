from unicodedata import bidirectional, category

from hypothesis import example, given
from hypothesis import strategies as st

from appliance.errors import UnreadableSeriesError
from appliance.reports.wording import describe_failure, printable


@given(st.text())
@example("\x1b[2J\x9b\u202e\r\n")
def test_no_text_can_steer_a_terminal(text):
    shown = printable(text)
    assert not {category(char) for char in shown} & {"Cc", "Cs", "Zl", "Zp"}
    assert not {bidirectional(char) for char in shown} & {"LRO", "RLO", "LRE", "RLE", "LRI", "RLI", "FSI"}


def test_ordinary_text_is_left_alone():
    name = "Müller [山田\u3000太郎] \\ علی\u200cمحمد"
    assert printable(name) == name


def test_only_our_own_messages_are_quoted():
    assert describe_failure(UnreadableSeriesError("Send it again.")) == "Send it again."
    assert "DOE" not in describe_failure(KeyError("DOE^JANE"))
