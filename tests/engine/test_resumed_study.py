from bitnas.engine.presets import preset_for
from bitnas.engine.study import Study
from bitnas.settings import SearchSettings
from bitnas.space.pretrained import BACKBONES


def test_interrupted_trials_of_two_families_keep_their_numbers(tmp_path):
    preset = preset_for(SearchSettings(trials=6), list(BACKBONES[:1]))

    def open_study():
        return Study(tmp_path / "journal.log", preset, "bumda", 0, lambda _: None)

    study = open_study()
    asked = [study.ask(family) for family in 2 * preset.families[::-1]]
    assert len({proposal.family.name for proposal in asked}) == 2
    assert open_study().interrupted() == asked
