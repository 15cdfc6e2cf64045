// Calls the probed function while one word of what describes the calling method is wrong.
using System;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;

public static unsafe class Scribbler
{
    delegate void Victim(long* place, long value);

    static long* Header(long code) => ((long**)code)[-1];

    // A dynamic method, since nothing is cached about one. The load prevents a tail call.
    static DynamicMethod Emit()
    {
        var method = new DynamicMethod("victim", null, [typeof(long*), typeof(long)]);
        ILGenerator code = method.GetILGenerator();
        code.Emit(OpCodes.Ldarg_0);
        code.Emit(OpCodes.Ldarg_1);
        code.Emit(OpCodes.Call, typeof(Scribbler).GetMethod(nameof(ProbeWith)));
        code.Emit(OpCodes.Ldarg_0);
        code.Emit(OpCodes.Volatile);
        code.Emit(OpCodes.Ldind_I8);
        code.Emit(OpCodes.Pop);
        code.Emit(OpCodes.Ret);
        return method;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void ProbeWith(long* place, long value)
    {
        long saved = *place;
        *place = value;
        Probe.Hit(0);
        *place = saved;
    }

    // The code must be writable: DOTNET_EnableWriteXorExecute=0.
    public static void Run()
    {
        DynamicMethod method = Emit();
        Victim victim = method.CreateDelegate<Victim>();
        long unused;
        victim(&unused, 0);

        var handle = (RuntimeMethodHandle)typeof(DynamicMethod)
            .GetMethod("GetMethodDescriptor", BindingFlags.Instance | BindingFlags.NonPublic)
            .Invoke(method, null);
        long code = Target(handle.GetFunctionPointer());
        long* header = Header(code), description = (long*)handle.Value;
        if (header[3] != (long)description)
            throw new InvalidOperationException("this is not the method's header");

        var random = new Random(1);
        var noise = new byte[1 << 16];
        random.NextBytes(noise);
        fixed (byte* garbage = noise)
        {
            void Spoil(long* words, int count, long pointer)
            {
                for (long* place = words; place < words + count; place++)
                {
                    foreach (long value in new[] { 0, -1, 8, (long)place, pointer, random.NextInt64() })
                        victim(place, value);
                }
            }
            Spoil((long*)code - 1, 1, (long)garbage);
            Spoil(header, 6, (long)garbage);
            Spoil(description, 6, (long)garbage);
        }
        GC.KeepAlive(method);
    }

    // A method's entry point may be a jump through a pointer.
    static long Target(long entry) =>
        *(ushort*)entry == 0x25ff ? *(long*)(entry + 6 + *(int*)(entry + 2)) : entry;
}
