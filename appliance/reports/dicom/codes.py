"""The coded concepts of the SEG and the SR."""

from highdicom.sr import FindingSite
from pydicom.sr.coding import Code

from appliance.domain.result import Finding

#: For what DICOM, SNOMED CT and LOINC have no code: our verdicts, the arterial levels, and two indices.
SCHEME = "99CLOTWATCH"

EMBOLUS = Code("55584005", "SCT", "Embolus")
PULMONARY_EMBOLISM = Code("59282003", "SCT", "Pulmonary embolism")
SADDLE_EMBOLUS = Code("328511000119109", "SCT", "Saddle embolus of pulmonary artery")
CT_OF_THE_CHEST = Code("169069000", "SCT", "CT of chest")

PROBABILITY = Code("122157", "DCM", "Probability")
VOLUME = Code("118565006", "SCT", "Volume")
DIAMETER = Code("81827009", "SCT", "Diameter")
#: LOINC's 59078-6 is the inverse, LV/RV.
RV_LV_RATIO = Code("RV_LV", SCHEME, "RV/LV diameter ratio")
OBSTRUCTION = Code("OBSTRUCTION", SCHEME, "Obstruction index (Qanadli), estimated")
VERDICT = Code("VERDICT", SCHEME, "Verdict")
LEVEL = Code("LEVEL", SCHEME, "Arterial level")

MILLILITRE = Code("mL", "UCUM", "milliliter")
MILLIMETRE = Code("mm", "UCUM", "millimeter")
PERCENT = Code("%", "UCUM", "percent")
RATIO = Code("{ratio}", "UCUM", "ratio")

PULMONARY_ARTERY = Code("81040000", "SCT", "Pulmonary artery")
TRUNK = Code("45341000", "SCT", "Pulmonary trunk")
CALIPER_SITES = {
    "rv": Code("53085002", "SCT", "Right ventricle"),
    "lv": Code("87878005", "SCT", "Left ventricle"),
    "trunk": TRUNK,
}
SIDES: dict[str | None, Code] = {
    "left": Code("7771000", "SCT", "Left"),
    "right": Code("24028007", "SCT", "Right"),
    "bilateral": Code("51440002", "SCT", "Bilateral"),
}
#: An interlobar artery is the part of its side's pulmonary artery that runs down the fissure.
_ARTERIES: dict[str | None, Code] = {
    "trunk": TRUNK,
    **dict.fromkeys(("right main", "right interlobar"), Code("78480002", "SCT", "Right pulmonary artery")),
    **dict.fromkeys(("left main", "left interlobar"), Code("50408007", "SCT", "Left pulmonary artery")),
}
_LOBES: dict[str | None, Code] = {
    **dict.fromkeys(("right upper lobe", "left upper lobe"), Code("45653009", "SCT", "Upper lobe of lung")),
    "right middle lobe": Code("72481006", "SCT", "Middle lobe of right lung"),
    **dict.fromkeys(("right lower lobe", "left lower lobe"), Code("90572001", "SCT", "Lower lobe of lung")),
}


def own_code(value: str, meaning: str) -> Code:
    """The code for one of the JSON's values."""
    return Code(value.upper(), SCHEME, meaning)


def artery_of(finding: Finding) -> Code:
    return _ARTERIES.get(finding.artery, PULMONARY_ARTERY)


def sites_of(finding: Finding) -> list[FindingSite]:
    """Its artery, and its lobe if it has one. The trunk has no side."""
    side = None if finding.artery == "trunk" else SIDES.get(finding.side)
    return [FindingSite(site, side) for site in (artery_of(finding), _LOBES.get(finding.artery)) if site]
