"""A run's record, its formats and input files, and its held-out data. No test here trains."""

import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from popa_tf import Config, PopaError, Run, load_policy, scheme, simulate
from popa_tf.notes import NoteCode
from popa_tf.runs.held_out import select_test_set
from popa_tf.runs.migrations import FORMAT_1_KEYS
from popa_tf.runs.preparation import create_run_setup, restore_run_setup, write_run_record
from popa_tf.runs.record import read_config_file
from popa_tf.sources.network_setup import create_network_setup
from popa_tf.version import VERSION

FORMAT_1_DIRECTORY = Path(__file__).parent / "saved/format1"


def generate_gains(*shape, seed=0):
    return 1e-9 * np.random.default_rng(seed).exponential(size=shape)


@pytest.fixture
def create_run(tmp_path):
    """Return a function that writes a run's record, as training does."""

    def write_record(name="run", **keys):
        (tmp_path / name).mkdir()
        write_run_record(tmp_path / name, create_run_setup(keys))
        return Run(tmp_path / name)

    return write_record


def convert_to_format_1(run, **record):
    values = tomllib.loads((run.path / "config.toml").read_text())
    lines = [f"{name} = {value!r}" for name, value in {"format_version": 1, **record}.items()]
    for name in FORMAT_1_KEYS & set(values):
        lines.append(
            f"{name} = {str(values[name]).lower() if isinstance(values[name], bool) else repr(values[name])}"
        )
    (run.path / "config.toml").write_text("\n".join(lines))
    (run.path / "seen.npz").unlink(missing_ok=True)
    return Run(run.path)


def read_test_gains(run, keys=None):
    """Return the scored gains [slot, drop, tx, rx], or a large-scale file's [drop, tx, rx]."""
    episodes = select_test_set({"run": run}, keys).create_episodes(0)
    stream = episodes.open_stream(range(episodes.drop_count))
    if stream.large_scale is not None:
        return stream.large_scale
    stream.step(episodes.warmup_slot_count)
    return stream.step(episodes.slot_count).gains[:, :, 0]


@pytest.mark.parametrize("link_count", [1, 2, 5])
@pytest.mark.parametrize("change", ["none", "appended", "db", "scaled", "prepended", "edited", "cut"])
def test_training_data_is_held_out_in_any_copy(create_run, save_gains_file, link_count, change):
    gains, new_gains = (
        generate_gains(100, link_count, link_count),
        generate_gains(7, link_count, link_count, seed=1),
    )
    run, edited = create_run(**save_gains_file(gains, "slot,tx,rx")), gains.copy()
    edited[0] *= new_gains[0] / 1e-9
    copy, unit, expected = {
        "none": (gains, "linear", gains[81:]),
        "appended": (np.concatenate([gains, new_gains]), "linear", np.concatenate([gains[81:], new_gains])),
        "db": ((10 * np.log10(gains)).round(1), "db", gains[81:]),
        "scaled": (100 * gains, "linear", 100 * gains[81:]),
        "prepended": (np.concatenate([new_gains, gains]), "linear", gains[81:]),
        "edited": (edited, "linear", gains[81:]),
        "cut": (gains[50:90, :3, :3], "linear", gains[81:90, :3, :3]),
    }[change]
    assert_allclose(
        read_test_gains(run, save_gains_file(copy, "slot,tx,rx", "copy", unit))[:, 0], expected, rtol=0.02
    )


def test_independent_trace_is_scored_whole_and_fully_seen_trace_is_rejected(create_run, save_gains_file):
    run = create_run(preset="site", **save_gains_file(generate_gains(3000, 2, 2), "slot,tx,rx"))
    other = save_gains_file(generate_gains(3000, 2, 2, seed=1), "slot,tx,rx", "other")
    assert len(read_test_gains(run, other)) == 2999
    assert "these are other links" in str(select_test_set({"run": run}, other).notes[0].text)
    with pytest.raises(PopaError, match="none of it is left"):
        read_test_gains(run, save_gains_file(generate_gains(3000, 2, 2)[:900], "slot,tx,rx", "start"))


@pytest.mark.parametrize("shape", [(101, 4, 4), (25, 8, 8)])
def test_modified_training_file_is_rejected(create_run, save_gains_file, shape):
    run = create_run(**save_gains_file(generate_gains(100, 4, 4), "slot,tx,rx"))
    save_gains_file(generate_gains(*shape), "slot,tx,rx")
    with pytest.raises(PopaError, match="has changed since run trained"):
        read_test_gains(run)
    with pytest.raises(PopaError, match="does not hold the gains"):
        restore_run_setup(run, None)


def test_site_preset_visits_all_training_drops_and_is_scored_on_the_test_split(create_run, save_gains_file):
    gains = generate_gains(1000, 4, 4)
    run = create_run(preset="site", **save_gains_file(gains, "drop,tx,rx"))
    config = run.config
    assert run.deployment is None
    assert config.streams * config.updates * config.rollout_slots // config.episode_slots >= 600
    assert_allclose(read_test_gains(run), gains[800:], rtol=1e-6)
    order = np.random.default_rng(0).permutation(1000)
    shuffled = save_gains_file(gains[order], "drop,tx,rx", "shuffled")
    assert_allclose(read_test_gains(run, shuffled), gains[order[order >= 800]], rtol=1e-6)


def test_deployment_seed_selects_a_file_drop_unless_it_was_seen(create_run, save_gains_file):
    gains = generate_gains(10, 4, 4)
    run = create_run(preset="shared", **save_gains_file(gains, "drop,tx,rx"))
    assert_allclose(read_test_gains(run, {"deployment_seed": 9})[0], gains[9], rtol=1e-6)
    for seed, message in ((3, "validated on drop 3 .* deployment_seed=8"), (10, "from 0 to 9")):
        with pytest.raises(PopaError, match=message):
            read_test_gains(run, {"deployment_seed": seed})


def test_file_of_two_drops_holds_one_out(create_run, save_gains_file):
    gains = generate_gains(2, 4, 4)
    assert_allclose(read_test_gains(create_run(**save_gains_file(gains, "drop,tx,rx"))), gains[1:], rtol=1e-6)


@pytest.mark.parametrize("preset", ["site", "shared"])
@pytest.mark.parametrize("row", ["0,500,20", "0,520,40"])
def test_site_hash_detects_edits_and_ignores_formatting(create_run, tmp_path, preset, row):
    path, start = tmp_path / "sites.csv", "x_m,y_m,power_dbm\n0,0,40\n500,0,43\n"
    path.write_text(start + "0,500,40\n")
    run = create_run(preset=preset, scenario="macro", sites=path)
    path.write_text(start + "0.0,5e2,40", newline="\r\n")
    assert read_test_gains(run).shape[1:] == restore_run_setup(run, None).network.gain_shape[1:]
    path.write_text(start + row)
    with pytest.raises(PopaError, match="has changed since"):
        read_test_gains(run)
    with pytest.raises(PopaError, match="does not hold the sites"):
        restore_run_setup(run, None)


def test_config_and_dict_overrides_are_equivalent(create_run):
    for overrides in (Config(deployment_seed=0), {"deployment_seed": 0}):
        assert select_test_set({}, overrides).create_episodes(0).has_fixed_deployment
    assert not select_test_set({}, Config(seed=4)).create_episodes(0).has_fixed_deployment
    with pytest.raises(PopaError, match="setting of training"):
        select_test_set({}, {"updates": 3})


def test_network_keys_are_inherited_unless_the_scenario_changes(create_run):
    runs = {"run": create_run(preset="shared", scenario="macro", cells=4, objective="fair", snr_db=20)}
    same, noisier = (select_test_set(runs, keys).setup.config for keys in (None, {"noise_dbm": -70}))
    assert (same.cells, same.noise_dbm, noisier.noise_dbm) == (4, runs["run"].config.noise_dbm, -70)
    other = select_test_set(runs, {"scenario": "hetnet"}).setup.config
    assert (other.cells, other.noise_dbm, other.objective) == (16, -95, "fair")


def test_file_limits_take_precedence_over_run_limits(create_run, save_gains_file, tmp_path):
    runs = {"run": create_run(preset="shared", **save_gains_file(generate_gains(20, 2, 2), "slot,tx,rx"))}
    np.savez(tmp_path / "own.npz", gains=generate_gains(20, 2, 2, seed=1), noise_w=1e-13)
    keys = {"channels": tmp_path / "own.npz", "axes": "slot,tx,rx", "unit": "linear"}
    config = select_test_set(runs, keys).setup.config
    assert (config.p_max_dbm, config.noise_dbm) == (30, -100)
    with pytest.raises(PopaError, match="Give p_max_dbm=DBM\\."):
        select_test_set({"paper": create_run("paper", preset="shared")}, keys)


def test_per_link_actors_are_rejected_with_handover():
    with pytest.raises(PopaError, match="users change station"):
        create_run_setup({"scenario": "macro", "cells": 3, "speed_kmh": 30})


def test_run_config_repeats_the_run_or_takes_new_preset_and_scenario_defaults(create_run, tmp_path):
    run = create_run(preset="site", cells=4, hidden=[128], seed=5)
    path, overrides = run.path / "config.toml", {"preset": "cooperative", "scenario": "macro"}
    assert create_run_setup(read_config_file(path, {})).config == run.config
    expected = Config(cells=4, hidden=[128], seed=5, **overrides)
    assert Config(**read_config_file(path, overrides) | overrides) == expected
    text = path.read_text().replace('preset = "site"', 'preset = "cooperative"')
    (tmp_path / "copy.toml").write_text(text.replace('scenario = "small-cell"', 'scenario = "macro"'))
    assert Config(**read_config_file(tmp_path / "copy.toml", {})) == expected
    assert Config(**read_config_file(FORMAT_1_DIRECTORY / "site/config.toml", overrides) | overrides).redraw


@pytest.mark.parametrize("preset", ["paper", "ddpg", "site", "cooperative"])
def test_format_1_config_keeps_its_values_and_migrates(tmp_path, preset):
    run = Run(shutil.copytree(FORMAT_1_DIRECTORY / preset, tmp_path / preset))
    written = tomllib.loads((run.path / "config.toml").read_text())
    assert written.pop("format_version") == 1
    assert written | {"hidden": run.config.hidden} == {name: run.config.to_dict()[name] for name in written}
    config = run.config
    assert (config.turns, config.passes, config.scale_free, config.delay_slots) == (1, 1, False, 1)
    assert create_run_setup(read_config_file(run.path / "config.toml", {})).config == config

    write_run_record(run.path, restore_run_setup(run, {"updates": 999}))
    migrated = Run(run.path)
    assert (migrated.record.format_version, migrated.record.popa_version) == (2, VERSION)
    assert (migrated.config, migrated.record.has_fixed_deployment) == (
        config.fill_derived_values(updates=999),
        preset != "cooperative",
    )
    if migrated.deployment is not None:
        assert_allclose(migrated.deployment.large_scale, run.deployment.large_scale)
        assert_allclose(
            read_test_gains(migrated)[0],
            np.load(FORMAT_1_DIRECTORY / preset / "deployment.npz")["large_scale"],
            rtol=1e-6,
        )


def test_format_1_site_list_is_read_in_metres_with_merged_sectors(create_run, tmp_path):
    (tmp_path / "sites.csv").write_text("x,y,azimuth\n0,0,0\n0,0,180\n500,0,0\n0,500,0\n")
    read = {"sites": tmp_path / "sites.csv", "crs": "metres", "columns": "azimuth=none"}
    run = create_run(preset="shared", scenario="small-cell", **read)
    assert_array_equal(read_test_gains(convert_to_format_1(Run(run.path))), read_test_gains(run))


def test_format_1_fingerprint_is_computed_from_the_training_file(create_run, save_gains_file):
    keys = save_gains_file(gains := generate_gains(100, 4, 4), "slot,tx,rx")
    old_hash = create_network_setup(Config(**keys)).origin.file.compute_format1_hash()
    run = convert_to_format_1(create_run(**keys), channels_hash=old_hash)
    for overrides in (None, save_gains_file(gains[3:], "slot,tx,rx", "copy")):
        assert_allclose(read_test_gains(run, overrides)[:, 0], gains[81:], rtol=1e-6)


def test_tied_run_is_scored_only_on_its_deployment(create_run):
    one, other = create_run("one", cells=4, seed=1), create_run("other", cells=4, seed=2)
    expected = create_network_setup(Config(cells=4, deployment_seed=1)).source.deployment.large_scale
    assert_allclose(read_test_gains(one, {"noise_dbm": -100})[0], expected, rtol=1e-6)
    with pytest.raises(PopaError, match="a change of cells"):
        read_test_gains(one, {"cells": 5})
    with pytest.raises(PopaError, match="different deployments"):
        select_test_set({"one": one, "other": other})


def test_truncated_config_is_reported_as_damaged(create_run):
    path = create_run(cells=3).path / "config.toml"
    lines = path.read_text().splitlines(keepends=True)
    for line_count in range(len(lines)):
        path.write_text("".join(lines[:line_count]))
        with pytest.raises(PopaError, match=r"damaged|not valid TOML"):
            Run(path.parent)


def test_run_on_a_map_can_be_scored_with_other_noise(create_run, save_gains_file):
    gains = 10 ** np.random.default_rng(0).uniform(-14, -10, (40, 40, 3))
    run = create_run(preset="shared", **save_gains_file(gains, "y,x,station"))
    quiet, noisy = (select_test_set({"run": run}, {"noise_dbm": dbm}) for dbm in (-110, -75))
    assert list(noisy.held_out) == ["run"]
    assert len(quiet.setup.origin.split.get_points("test")) > len(noisy.setup.origin.split.get_points("test"))


def test_deployment_on_training_points_is_not_scored_as_unseen(create_run, save_gains_file):
    keys = save_gains_file(generate_gains(3, 40, 40), "station,y,x")
    shared, site = create_run("shared", preset="shared", **keys), create_run("site", preset="site", **keys)
    with pytest.raises(PopaError, match=r"training part of .* which shared trained on"):
        select_test_set({"shared": shared}, {"deployment_seed": 1})
    notes = select_test_set({"site": site, "shared": shared}).notes
    assert [str(note.text) for note in notes if note.code == NoteCode.SEEN_IN_TRAINING] == [
        "shared trained on the users of this deployment, among others; only the fading is new."
    ]
    assert select_test_set({}, keys | {"deployment_seed": 1}).setup.source.deployment is not None


def test_only_a_seen_drop_gets_the_seen_in_training_note(create_run, save_gains_file):
    keys = save_gains_file(generate_gains(10, 4, 4), "drop,tx,rx")
    shared = create_run("shared", preset="shared", **keys)
    assert select_test_set({"shared": shared}, {"deployment_seed": 9}).notes == []
    site = create_run("site", preset="site", deployment_seed=2, **keys)
    notes = select_test_set({"site": site, "shared": shared}).notes
    assert "shared trained on this same drop; only the fading is new." in [str(note.text) for note in notes]


def test_whole_db_copy_matches_and_independent_whole_db_trace_does_not(create_run, save_gains_file):
    gains = generate_gains(2000, 4, 4)
    run = create_run(preset="shared", **save_gains_file(gains, "slot,tx,rx"))

    def count_scored_slots(other):
        return len(
            read_test_gains(run, save_gains_file(np.rint(10 * np.log10(other)), "slot,tx,rx", "other", "db"))
        )

    assert count_scored_slots(gains) == 399 and count_scored_slots(generate_gains(2000, 4, 4, seed=1)) == 1999


@pytest.mark.parametrize("first_format", [1, 2])
def test_fine_tuned_run_holds_out_its_ancestors_training_data(create_run, save_gains_file, first_format):
    a, b = (
        save_gains_file(generate_gains(100, 4, 4, seed=seed), "slot,tx,rx", f"trace{seed}") for seed in (0, 1)
    )
    first = create_run("first", preset="shared", **a)
    if first_format == 1:
        first = convert_to_format_1(
            first, channels_hash=create_network_setup(first.config).origin.file.compute_format1_hash()
        )
    second = create_run("second", preset="shared", start_from=first.path, **b)
    third = create_run("third", preset="shared", start_from=second.path / "policy.npz", cells=4)
    shutil.rmtree(first.path)
    write_run_record(third.path, restore_run_setup(third, {}))
    for run in (second, Run(third.path)):
        assert len(read_test_gains(run, a)) == len(read_test_gains(run, b)) == 19
    assert (
        len(read_test_gains(third, save_gains_file(generate_gains(100, 4, 4, seed=2), "slot,tx,rx", "new")))
        == 99
    )


def test_moved_policy_file_passes_on_its_training_data(create_run, save_gains_file, tmp_path):
    keys = save_gains_file(gains := generate_gains(100, 4, 4), "slot,tx,rx")
    parent = create_run("parent", preset="shared", **keys)
    replace(load_policy("pretrained"), training_data=parent.training_data).save(tmp_path / "moved.npz")
    shutil.rmtree(parent.path)
    run = create_run(preset="cooperative", start_from=tmp_path / "moved.npz", cells=4)
    assert_allclose(read_test_gains(run, keys)[:, 0], gains[81:], rtol=1e-6)


@pytest.mark.parametrize("start_from", [None, "pretrained"])
def test_start_from_cannot_change_on_resume(create_run, start_from):
    other, run = create_run("other", preset="shared"), create_run(preset="cooperative", start_from=start_from)
    for requested in {"pretrained", other.path} - {start_from}:
        with pytest.raises(PopaError, match=f"has start_from={start_from!r}, and cannot resume"):
            restore_run_setup(run, {"start_from": requested})
    for overrides in ({"start_from": start_from}, Config.preset("cooperative")):
        write_run_record(run.path, restore_run_setup(run, overrides))
        assert Run(run.path).config.start_from == start_from


@pytest.mark.parametrize(
    ("sees", "keys", "slot_count", "advice"),
    [
        ("local", {}, 19, "held_out=False"),
        ("local", {"held_out": False}, 99, None),
        ("current", {}, 99, "held_out=True"),
        ("current", {"held_out": True}, 19, None),
    ],
)
def test_scheme_of_unknown_training_data_follows_held_out_or_gets_a_note(
    save_gains_file, sees, keys, slot_count, advice
):
    keys = keys | save_gains_file(generate_gains(100, 4, 4), "slot,tx,rx")
    test_set = select_test_set({}, keys, [scheme(sees, "agent")(lambda view: view.p_max_w)])
    assert test_set.create_episodes(0).slot_count == slot_count
    assert [advice in str(note.text) for note in test_set.notes] == ([True] if advice else [])


def test_scheme_with_a_fingerprint_is_held_out_only_in_copies(save_gains_file):
    gains = generate_gains(100, 4, 4)
    fingerprint = create_network_setup(Config(**save_gains_file(gains, "slot,tx,rx"))).compute_fingerprint()
    agent = replace(scheme("local", "agent")(lambda view: view.p_max_w), training_data=(fingerprint,))
    for other_gains, slot_count in ((gains[10:], 19), (generate_gains(100, 4, 4, seed=1), 99)):
        test_set = select_test_set({}, save_gains_file(other_gains, "slot,tx,rx", "other"), [agent])
        assert (test_set.create_episodes(0).slot_count, test_set.notes) == (slot_count, [])


@pytest.mark.parametrize(("keys", "station_count"), [({}, 3), ({"users_per_cell": 1}, 12)])
def test_run_on_a_simulated_trace_keeps_its_station_count(create_run, tmp_path, keys, station_count):
    simulate(path := tmp_path / "trace.npz", {"cells": 3, "users_per_cell": 4}, slots=20)
    config_path = create_run(preset="shared", channels=path, **keys).path / "config.toml"
    # A run of popa 0.2.0 has twelve stations, although users_per_cell was not given.
    config_path.write_text(config_path.read_text().replace('"users_per_cell", ', ""))
    run = Run(config_path.parent)
    repeated = create_run_setup(read_config_file(config_path, {}))
    for setup in (restore_run_setup(run, {}), select_test_set({"run": run}).setup, repeated):
        assert setup.network.gain_shape == (1, station_count, 12)


@pytest.mark.parametrize(("sees", "note_count"), [("local", 1), ("current", 0)])
def test_local_scheme_without_a_fingerprint_gets_a_note_on_a_map(save_gains_file, sees, note_count):
    keys = save_gains_file(generate_gains(3, 40, 40), "station,y,x")
    test_set = select_test_set({}, keys, [scheme(sees, "agent")(lambda view: view.p_max_w)])
    assert [note.code for note in test_set.notes] == [NoteCode.SEEN_IN_TRAINING] * note_count
