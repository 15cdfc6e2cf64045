<?php
// What the PHP workloads share. They need php_probe.c as an extension.

// Prints the frames that `$callee(report())` has as PHP sees them, and returns a new number.
function report(string $callee = 'native_probe'): int
{
    static $number = 0;

    // An entry of a backtrace has a function, and the place that it was called from.
    $frames = [];
    $place = [];
    foreach (debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS) as $entry) {
        $name = $frames ? $entry['function'] : $callee;
        if (isset($entry['class'])) {
            $name = explode("\0", $entry['class'])[0] . "::$name";
        } elseif (in_array($name, ['include', 'require', 'eval'])) {
            $name = '{main}';
        }
        $frames[] = [$name, $place['file'] ?? null, $place['line'] ?? 0];
        $place = $entry;
    }
    if (isset($place['file'])) {
        $frames[] = ['{main}', $place['file'], $place['line']];
    }
    $own = $number++ + 1000 * (int) ($_SERVER['REQUEST_NUMBER'] ?? 0);
    echo json_encode([getmypid(), $own, $frames]), "\n";
    return $own;
}

function probe(): void
{
    native_probe(report());
}
