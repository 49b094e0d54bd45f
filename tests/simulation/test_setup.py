from burnfed.simulation.setup import load_setup


def test_a_files_paths_count_from_its_folder_and_the_caller_overrides_the_rest(tmp_path):
    file = tmp_path / "study.toml"
    file.write_text(
        '[simulation]\ndata = ["a"]\ntest = ["b"]\nsites = 3\nray.cpus_per_site = 2\nengine = "ray"'
    )
    setup = load_setup(file, data=(), sites=5, split=None, ray={"address": None, "gpus_per_site": 0.5})
    assert (setup.data, setup.test, setup.sites) == ((tmp_path / "a",), (tmp_path / "b",), 5)
    assert (setup.ray.cpus_per_site, setup.ray.gpus_per_site) == (2, 0.5)
    assert load_setup(file, data=tmp_path / "c").test == ()
    assert load_setup(file, engine="local").engine == "local"


def test_a_ray_option_chooses_the_ray_engine():
    assert load_setup(None, ray={"address": "head:6379"}).engine == "ray"
    assert load_setup(None, ray={"address": None}).engine == "local"


def test_a_policy_switches_secure_sums_on(tmp_path):
    (tmp_path / "study.toml").write_text("[simulation.policy]")
    assert load_setup(tmp_path / "study.toml").masked
    assert not load_setup(None).masked
