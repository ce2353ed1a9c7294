"""Every form, in batches that one kernel can hold: a family's forms for one target."""

from tests.instructions import (
    conversion_forms,
    float_forms,
    integer_forms,
    matrix_forms,
    video_forms,
)

FAMILIES = {
    "integer": integer_forms.arithmetic,
    "carry": integer_forms.carry_chains,
    "bit-field": integer_forms.bit_fields,
    "logic": integer_forms.logic,
    "move": integer_forms.moves,
    "float": float_forms.arithmetic,
    "sign-and-extreme": float_forms.signs_and_extremes,
    "approximate": float_forms.approximations,
    "comparison": float_forms.comparisons,
    "conversion": conversion_forms.scalars,
    "narrow-conversion": conversion_forms.narrow_floats,
    "scalar-video": video_forms.scalar,
    "simd-video": video_forms.simd,
    "mma": matrix_forms.dense,
    "sparse-mma": matrix_forms.sparse,
}

BATCHES = {}
for family, forms in FAMILIES.items():
    for form in forms():
        name = f"{family}-{form.targets.replace(' ', '+')}-ptx{form.version}"
        BATCHES.setdefault(name, []).append(form)
