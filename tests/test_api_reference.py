from scripts import build_api_reference


def test_the_api_reference_is_current():
    page = build_api_reference.PAGE.read_text("utf-8")
    assert page == build_api_reference.render(), "run scripts/build_api_reference.py"
