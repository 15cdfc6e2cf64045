// Reports the runtime's own stack trace at each call of the probed function.
using System;
using System.Diagnostics;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Text;

public static unsafe class Probe
{
    const string Library = "libprobe.so";
    const int SIGSTOP = 19;
    static long count;

    [DllImport(Library, EntryPoint = "python_probe")]
    public static extern void Hit(long number);

    [DllImport(Library, EntryPoint = "python_relay")]
    public static extern void Relay(delegate* unmanaged<long, void> callback, long number);

    [DllImport(Library, EntryPoint = "python_relay_in_thread")]
    public static extern void RelayInThread(Callback callback);

    [DllImport("libc")]
    static extern int raise(int signal);

    public delegate void Callback(long number);

    public static void Load() => Marshal.PrelinkAll(typeof(Probe));

    public static void WaitForTest() => raise(SIGSTOP);

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Here()
    {
        Hit(Report(new StackTrace(true)));
    }

    static string Quoted(string text) => text == null ? "null" : $"\"{text}\"";

    // Such a method has a frame in the trace, which stands for the C function that implements it.
    static bool IsNative(MethodBase method) =>
        method.Attributes.HasFlag(MethodAttributes.PinvokeImpl)
        || method.MethodImplementationFlags.HasFlag(MethodImplAttributes.InternalCall);

    static long Report(StackTrace trace)
    {
        var frames = new StringBuilder();
        foreach (StackFrame frame in trace.GetFrames())
        {
            MethodBase method = frame.GetMethod();
            if (IsNative(method))
                continue;
            Type type = method.DeclaringType;
            type = type?.IsGenericType == true ? type.GetGenericTypeDefinition() : type;
            string name = type == null ? method.Name : $"{type.FullName}.{method.Name}";
            frames.Append(frames.Length > 0 ? "," : "");
            frames.Append($"[{Quoted(name)},{Quoted(frame.GetFileName())},{frame.GetFileLineNumber()}]");
        }
        Console.WriteLine($"[{Environment.ProcessId},{++count},[{frames}]]");
        return count;
    }
}
