"""Generated kernels against the reference evaluator, which test_reference.py holds to NumPy."""

from programs import every_case


@every_case
def test_kernel_agrees_with_the_reference(dfc, device, case):
    dfc.check(dfc.write(case.text), *case.options, device=device)
