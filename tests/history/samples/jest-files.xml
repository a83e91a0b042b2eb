<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="11" failures="2" errors="1" time="0.743">
  <testsuite name="cart" errors="0" failures="1" skipped="0" timestamp="2027-01-08T14:24:00" time="0.244" tests="4">
    <testcase classname="cart adds" name="cart adds" time="0.002" file="src/b/cart.test.js">
    </testcase>
    <testcase classname="cart dup" name="cart dup" time="0" file="src/b/cart.test.js">
    </testcase>
    <testcase classname="cart dup" name="cart dup" time="0" file="src/b/cart.test.js">
    </testcase>
    <testcase classname=" top" name=" top" time="0.005" file="src/b/cart.test.js">
      <failure></failure>
    </testcase>
  </testsuite>
  <testsuite name="cart" errors="0" failures="1" skipped="0" timestamp="2027-01-08T14:24:00" time="0.041" tests="4">
    <testcase classname="cart adds" name="cart adds" time="0" file="src/a/cart.test.js">
    </testcase>
    <testcase classname="cart dup" name="cart dup" time="0.001" file="src/a/cart.test.js">
    </testcase>
    <testcase classname="cart dup" name="cart dup" time="0" file="src/a/cart.test.js">
    </testcase>
    <testcase classname=" top" name=" top" time="0.001" file="src/a/cart.test.js">
      <failure></failure>
    </testcase>
  </testsuite>
  <testsuite name="src/broken.test.js" errors="1" failures="0" skipped="0" timestamp="1970-01-01T00:00:00" time="0" tests="0">
    <testcase classname="Test suite failed to run" name="src/broken.test.js" time="0" file="src/broken.test.js">
      <error></error>
    </testcase>
    <testcase classname="Test suite failed to run" name="src/broken.test.js" time="0" file="src/broken.test.js">
      <failure></failure>
    </testcase>
  </testsuite>
  <testsuite name="undefined" errors="0" failures="0" skipped="0" timestamp="2027-01-08T14:24:00" time="0.031" tests="2">
    <testcase classname=" adds" name=" adds" time="0" file="src/plain.test.js">
    </testcase>
    <testcase classname=" top" name=" top" time="0" file="src/plain.test.js">
    </testcase>
  </testsuite>
  <testsuite name="undefined" errors="0" failures="0" skipped="0" timestamp="2027-01-08T14:24:00" time="0.028" tests="1">
    <testcase classname=" adds" name=" adds" time="0.001" file="src/plain2.test.js">
    </testcase>
  </testsuite>
</testsuites>
