import pytest

from fsl_plugins.testing import check_component, components_of


@pytest.mark.parametrize(("kind", "name"), components_of("fsl_example"))
def test_contract(kind, name):
    check_component(kind, name)


def test_the_entry_point_is_found():
    assert len(components_of("fsl_example")) == 3
