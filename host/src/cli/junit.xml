<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="afterimage" tests="{{ cases | length }}" failures="{{ cases | selectattr("message") | list | length }}" errors="0" time="{{ cases | map(attribute="seconds") | sum | round(3) }}">
    {%- for case in cases %}
    <testcase classname="tests" name="{{ case.name }}" time="{{ case.seconds | round(3) }}">
      {%- if case.message %}<failure message="{{ case.message }}">{{ case.text }}</failure>{% endif -%}
    </testcase>
    {%- endfor %}
  </testsuite>
</testsuites>

