<?php
// Prints its own backtrace, and waits there for its input.
function report()
{
    $calls = debug_backtrace();
    foreach ($calls as $i => $call) {
        echo $calls[$i + 1]["function"] ?? "", ":", $call["line"], " ";
    }
    echo "\n";
    return 1;
}

function inner()
{
    fread(STDIN, report());
}

function outer()
{
    inner();
}

outer();
