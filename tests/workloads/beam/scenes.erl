%% Each argument names a scene, which calls probe:here().
-module(scenes).
-compile([export_all, nowarn_export_all]).

main(Scenes) ->
    probe:start(),
    [?MODULE:Scene() || Scene <- Scenes],
    halt().

calls() ->
    probe:here(),
    outer(1, [a, 2.5, <<"b">>]),
    apply(?MODULE, list_to_atom("outer"), [2, []]),
    ok.

outer(Number, List) ->
    Result = tail(Number),
    {Result, Number, List}.

tail(1) -> inner();
tail(_) ->
    probe:here(),
    two.

inner() ->
    probe:here(),
    one.

funs() ->
    Offset = erlang:unique_integer(),
    lists:map(fun(It) -> probe:here(), It + Offset end, [1, 2, 3]),
    [{probe:here(), It} || It <- lists:seq(1, 2)],
    maps:fold(fun Named(_, _, 0) -> probe:here(), 0;
                  Named(K, V, N) -> Named(K, V, N - 1) + 1 end, 2, #{a => 1}),
    ok.

exceptions() ->
    try
        catch inner(),
        throw(inner())
    catch
        throw:_ -> probe:here()
    after
        probe:here()
    end,
    ok.

nifs() ->
    [probe:here(Nif) || Nif <- [normal, dirty_cpu, dirty_io, later]],
    ok.

recursion() ->
    descend(5000),
    ping(50),
    ok.

descend(0) -> probe:here(), 0;
descend(N) -> 1 + descend(N - 1).

ping(0) -> probe:here(), 0;
ping(N) -> 1 + pong(N - 1).
pong(N) -> 1 + ping(N - 1).

processes() ->
    {_, Monitor} = proc_lib:spawn_opt(fun() -> inner(), ok end, [monitor]),
    receive {'DOWN', Monitor, _, _, normal} -> ok end.

%% These leave words on the stack that have the tag of a return address.
traced() ->
    erlang:trace_pattern({?MODULE, outer, 2}, [{'_', [], [{exception_trace}]}], [local]),
    erlang:trace_pattern({?MODULE, '_', '_'}, true, [call_time]),
    erlang:trace(self(), true, [call, return_to, {tracer, spawn(timer, sleep, [infinity])}]),
    outer(1, []),
    erlang:trace(self(), false, [all]),
    ok.

names() ->
    Long = list_to_atom(lists:duplicate(85, $\x{4e16})),
    run('größe', 'a b', "/tmp/\x{1f600}/ü.erl", 70000),
    run(long, Long, lists:duplicate(1000, $x), 16000000),
    run(without_lines, run, "none.erl", 3, [no_line_info]),
    ok.

%% Each round changes one thing, and its code has the size of the last one's.
reloads() ->
    Changes = [{a, f, "a.erl", 1}, {a, f, "a.erl", 2}, {a, f, "b.erl", 2}, {a, g, "b.erl", 2},
               {b, g, "b.erl", 2}],
    [run(M, F, File, Line) || _ <- lists:seq(1, 4), {M, F, File, Line} <- Changes],
    ok.

%% The function goes on in the old code of its module.
old_code() ->
    load(old, run, "old.erl", 1, []),
    old:run(fun() -> load(old, run, "new.erl", 2, []), probe:here(), ok end),
    old:run(fun probe:here/0),
    ok.

run(Module, Function, File, Line) -> run(Module, Function, File, Line, []).

run(Module, Function, File, Line, Options) ->
    load(Module, Function, File, Line, Options),
    Module:Function(fun probe:here/0),
    true = code:delete(Module),
    code:purge(Module).

load(Module, Function, File, Line, Options) ->
    Body = [{call, Line, {var, Line, 'F'}, []}, {atom, Line, ok}],
    Forms = [{attribute, 1, file, {File, 1}},
             {attribute, 1, module, Module},
             {attribute, 1, export, [{Function, 1}]},
             {function, Line, Function, 1, [{clause, Line, [{var, Line, 'F'}], [], Body}]}],
    {ok, Module, Code} = compile:forms(Forms, Options),
    {module, Module} = code:load_binary(Module, "", Code).

collection() ->
    put(heap, lists:seq(1, 1000000)),
    probe:here(), erlang:garbage_collect(),
    ok.

sleep() -> sleep(timer:sleep(1)).
sleep(ok) -> sleep().

%% These two are deeper than a traceback can be.
many_frames() -> ping(300), ok.
huge_stack() -> descend(100000), ok.
