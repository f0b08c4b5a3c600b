<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="torchtriage" tests="9" failures="8" errors="0" skipped="0">
    <testcase classname="torchtriage" name="python erf.py" time="7.641"><failure type="dynamo_error" message="NotImplementedError: no kernel for erf">dynamo_error: NotImplementedError: no kernel for erf
fingerprint: 5ed2324530fa
repro: jobs/001/repro.py
</failure></testcase>
    <testcase classname="torchtriage" name="python wrong.py" time="7.094"><failure type="wrong_result" message="Output 0 of compiled call 1 is wrong in 3 of 3 elements: 3.62686 where eager gives 3.7622">wrong_result: Output 0 of compiled call 1 is wrong in 3 of 3 elements: 3.62686 where eager gives 3.7622
fingerprint: 802e67c35910
repro: jobs/002/repro.py
</failure></testcase>
    <testcase classname="torchtriage" name="python detach.py" time="3.880"><failure type="missing_grad_fn" message="RuntimeError: element 0 of tensors does not require grad and does not have a grad_fn">missing_grad_fn: RuntimeError: element 0 of tensors does not require grad and does not have a grad_fn
fingerprint: 9a937fe8f943
repro: jobs/003/repro.py
</failure></testcase>
    <testcase classname="torchtriage" name="python own.py" time="0.066"><failure type="user_error" message="KeyError: 'rate'">user_error: KeyError: 'rate'
fingerprint: 77897f43e8f8
</failure></testcase>
    <testcase classname="torchtriage" name="python -S -c 'raise ValueError(1)'" time="0.033"><failure type="user_error" message="ValueError: 1">user_error: ValueError: 1
fingerprint: 7c33dd27b20c
</failure></testcase>
    <testcase classname="torchtriage" name="python -S -c 'raise ValueError(22)'" time="0.035"><failure type="user_error" message="ValueError: 1">user_error: ValueError: 1
fingerprint: 7c33dd27b20c
</failure></testcase>
    <testcase classname="torchtriage" name="kill -SEGV $$" time="0.001"><failure type="runtime_crash" message="The process died of SIGSEGV (Segmentation fault)">runtime_crash: The process died of SIGSEGV (Segmentation fault)
fingerprint: 845aa0aab4f5
</failure></testcase>
    <testcase classname="torchtriage" name="sleep 9" time="0.206"><failure type="timeout" message="The time limit ran out">timeout: The time limit ran out
fingerprint: c258d00a0d82
</failure></testcase>
    <testcase classname="torchtriage" name="true" time="0.002"></testcase>
  </testsuite>
</testsuites>
