import pytest

from incoming_pipeline_tests.origins.calls import contents, fault, files, opened
from incoming_pipeline_tests.support.servers import PASSWORD

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"secret_access_key": "wrong-word"}, "the secret key is wrong. Check the keys"),
        ({"access_key_id": "wrong-word"}, "the store does not know the access key"),
        ({"regoin": "wrong-word"}, "'regoin' is not valid for store 'S3'. Correct fetch.options"),
    ],
)
def test_a_wrong_option_is_named_and_not_shown(s3_server, s3_partner, options, said):
    message = fault(s3_partner.fetch(options=s3_server.options_for() | options))
    assert said in message
    assert "wrong-word" not in message
    assert PASSWORD not in message


def test_a_bucket_that_is_not_there_is_no_empty_listing(s3_partner):
    assert fault(s3_partner.fetch(url="s3://nowhere/in")) == (
        "cannot list s3://nowhere/in: there is no such bucket. Check fetch.url."
    )


def test_the_object_that_marks_a_folder_is_no_file(s3_server, s3_partner):
    s3_server.request("PUT", f"/{s3_partner.prefix}/")
    assert contents(s3_partner.fetch()) == {}


def test_a_key_that_fails_the_listing_is_named(s3_server, s3_partner):
    s3_server.request("PUT", f"/{s3_partner.prefix}/a\nb.csv")
    assert '/a\\nb.csv" cannot be read. Have that object renamed' in fault(s3_partner.fetch())


def test_a_move_that_was_cut_after_its_copy_makes_no_second_one(s3_server, s3_partner):
    s3_partner.send("a.csv", "a")
    s3_server.store().copy(f"{s3_partner.prefix}/a.csv", f"{s3_partner.prefix}/done/a.csv")
    with opened(s3_partner.fetch()) as origin:
        assert origin.move(files(origin)["a.csv"], "done/a.csv")
    assert s3_partner.names() == ["done/a.csv"]
