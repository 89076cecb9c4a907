import random
from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from incoming_pipeline.model.errors import ConfigError
from incoming_pipeline_tests.validation.staging import loaded, rejected, stage
from incoming_pipeline_tests.validation.test_numbers import read


def times(count=500, first_year=1000, years=8999):
    chance, start = random.Random(3), datetime(first_year, 1, 2)
    return [start + timedelta(seconds=chance.randrange(years * 365 * 86400)) for _ in range(count)]


@pytest.mark.parametrize(
    ("layout", "settings"),
    [
        ("%Y-%m-%d %H:%M:%S", {}),
        ("%Y.%m.%dT%H:%M:%S.000000000", {}),
        ("%Y%m%d%H%M%S", {}),
        ("%d %B %Y, %I:%M:%S %p", {}),
        ("%d/%m/%Y %H:%M:%S", {"date_order": "dmy"}),
        ("%m-%d-%Y %I:%M:%S%p", {"date_order": "mdy"}),
        ("%Y-%d-%m %H.%M.%S", {"format": "%Y-%d-%m %H.%M.%S"}),
        ("%a %b %d %H:%M:%S %Y", {"format": "%a %b %e %T %Y"}),
    ],
)
def test_timestamps_come_back_from_each_layout(layout, settings):
    assert read([time.strftime(layout) for time in times()], "timestamp", **settings) == times()


def test_offsets_are_applied_whatever_the_feeds_timezone():
    chance = random.Random(4)
    zones = [timezone(timedelta(minutes=15 * chance.randint(-48, 56))) for _ in times()]
    aware = [time.replace(tzinfo=zone) for time, zone in zip(times(), zones, strict=True)]
    for spell in (datetime.isoformat, "{:%Y-%m-%d %H:%M:%S %z}".format):
        assert read([spell(time) for time in aware], "timestamptz", timezone="Asia/Tokyo") == aware


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe"])
def test_local_times_keep_their_summer_time_in_any_century(zone):
    noons = [time.replace(hour=13) for time in times(first_year=1970, years=400)]
    expected = [time.replace(tzinfo=ZoneInfo(zone)).astimezone(UTC) for time in noons]
    assert read([str(time) for time in noons], "timestamptz", timezone=zone) == expected


def test_the_calendar_runs_from_year_1_to_9999():
    texts = ["0001-01-01", "9999-12-31", "0000-01-01", "0000-00-00", "10000-01-01", "1900-02-29"]
    assert read(texts, "date") == [date.min, date.max, *["reject"] * 4]
    beyond = ["9999-12-31 23:00:00-05:00", "9999-12-31 23:00:00", "0001-01-01 00:00:00+01:00"]
    assert read(beyond, "timestamptz", timezone="America/Chicago") == ["reject"] * 3


@pytest.mark.parametrize("type", ["date", "timestamp", "timestamptz"])
@pytest.mark.parametrize("order", [None, "dmy", "ymd"])
def test_a_reading_does_not_depend_on_the_values_around_it(type, order):
    texts = ["2024-01-31", "2024-1-5", "2024-01/31", "+2024-01-31", "24-01-05", "0024-01-05"]
    texts += ["20240131", "20122012", "2024131", "1/2/2024", "01.02.2024 10:00", "1/13/2024"]
    texts += ["2024-01-31 24:00:00", "2024-01-31 23:59:60", "2024-01-31T00:00", "2024-01-31 10:60"]
    texts += ["2024-01-31 10:00:00.5", "2024-01-31 10:00:00.5+01:00", "2024-01-31 10:00+24:00"]
    texts += ["2024-03-31 02:30:00", "2200-03-30 02:30:00", "2024-01-31T10:00Z", "2024-13-01"]
    settings = {"date_order": order, "timezone": "Europe/Paris"}
    alone = [read([text], type, **settings)[0] for text in texts]
    assert read(["junk"] * 20 + texts, type, **settings)[20:] == alone


def test_twelve_oclock_is_midnight_or_noon():
    found = read([f"2024-01-31 {t}" for t in ("12:00 am", "12:00 PM", "13:00 PM")], "timestamp")
    assert found == [datetime(2024, 1, 31), datetime(2024, 1, 31, 12), "reject"]


def test_a_format_is_the_only_layout_of_its_column():
    found = read(["03/2024", "3/2024", "03/24", "2024-03-01"], "date", format="%m/%Y")
    assert found == [date(2024, 3, 1), date(2024, 3, 1), "reject", "reject"]


def test_a_weekday_or_day_of_the_year_must_be_true():
    found = read(["Wed 2024-031", "Thu 2024-031", "Mon 2023-366"], "date", format="%a %Y-%j")
    assert found == [date(2024, 1, 31), "reject", "reject"]


@pytest.mark.parametrize("format", ["%d/%m", "%Y-%Q", "%Y %I:%M", "DD/MM/YYYY", "%Y %m %b %j"])
def test_a_format_that_cannot_give_one_reading_is_a_configuration_error(format):
    with pytest.raises(ConfigError, match="format"):
        read(["x"], "timestamp", format=format)


@pytest.mark.parametrize(
    "few", [["2024-02-29", None, "", "2023-02-29", "1 May 2024"], [None], [""]]
)
def test_many_dates_read_as_a_few_do(tmp_path, few):
    columns = [{"name": "v", "type": "date"}]
    results = []
    for times in (1, 10_000):
        (folder := tmp_path / str(times)).mkdir()
        staged = stage(folder, few * times, columns=columns, max_rejected="100%")
        results.append((loaded(staged), rejected(staged, "reason")))
    assert results[1] == tuple(part * 10_000 for part in results[0])
