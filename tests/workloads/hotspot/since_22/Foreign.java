import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.invoke.MethodHandle;

/** A scene that leaves Java and comes back through the foreign function API. */
public class Foreign implements Scenes.Scene {
    final Linker linker = Linker.nativeLinker();
    final FunctionDescriptor type = FunctionDescriptor.ofVoid();
    final MethodHandle call =
            linker.downcallHandle(linker.upcallStub(Scenes.HANDLE, type, Arena.global()), type);

    @Override
    public void play() throws Throwable {
        call.invokeExact();
    }
}
