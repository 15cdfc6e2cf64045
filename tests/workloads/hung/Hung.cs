// Prints its own backtrace, and waits there for its input.
using System;
using System.Diagnostics;
using System.Linq;

static class Hung
{
    static byte[] Report()
    {
        Console.WriteLine(string.Join(" ", new StackTrace(1).GetFrames().Select(it => it.GetMethod().Name)));
        return new byte[1];
    }

    static void Inner() => Console.OpenStandardInput().ReadExactly(Report());

    static void Outer() => Inner();

    static void Main() => Outer();
}
