from kvist.testing import ScriptedOracle


class SmallModel(ScriptedOracle):
    name = "scripted-1B"
