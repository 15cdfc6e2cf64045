%% Calls whose stacks can be checked against this text: none is a tail call, and each has a line.
%% Functions that are called in turn leave their return addresses in each other's frames.
-module(busy).
-export([steps/0, forever/0]).

steps() ->
    start(),
    round_of(1),
    erlang:yield(),
    probe:toggle_steps(),
    round_of(2),
    probe:toggle_steps(),
    probe:stop(),
    ok.

forever() ->
    start(),
    loop(0).

start() ->
    put(specification, ets:match_spec_compile([{'$1', [{'>=', '$1', 0}], ['$1']}])),
    probe:start().

loop(N) ->
    round_of(N),
    garbage(N),
    child(),
    loop(N + 1).

round_of(N) ->
    Map = maps:from_list([{key, N}, {other, 2}]),
    deep(N),
    wide(Map, N, [N, N]),
    deep(N),
    guards({N, [N]}, {N, lists:seq(N, N)}, Map),
    deep(N),
    raises(N),
    deep(N),
    bits(<<N:64, "text">>),
    selects(N),
    Map.

deep(N) ->
    deeper(N) + 1.

deeper(N) ->
    deepest(N) + 1.

deepest(N) ->
    leaf(N) + 1.

leaf(N) ->
    erlang:phash2(N) + 1.

wide(#{key := Key} = Map, N, List) ->
    case List of
        [First, Second] when is_map_key(other, Map) ->
            A = leaf(First),
            {A, Key, N, Second, Map, List};
        [Only] ->
            B = leaf(Only),
            {B, Key, N, Map};
        _ ->
            none
    end.

guards(Left, Right, Map) ->
    Argument = if
        Left == Right, Left >= Map -> 1;
        Left =:= Right -> map_get(key, Map);
        true -> 3
    end,
    Result = leaf(Argument),
    {Result, Left, Right, Map}.

raises(N) ->
    try
        fails(N)
    catch
        error:_ -> leaf(N) + 1
    end.

fails(N) ->
    {ok, Value} = binary_to_term(term_to_binary(N)),
    Value.

bits(<<Number:64, Rest/binary>>) ->
    Hash = leaf(Number * Number * 16#10000000000000000),
    <<Rest/binary, Hash:32>>;
bits(_) ->
    <<>>.

selects(N) ->
    ets:match_spec_run([N], get(specification)),
    N.

garbage(N) ->
    put(heap, lists:seq(1, N rem 500)),
    N.

child() ->
    {_, Monitor} = spawn_monitor(erlang, is_atom, [a]),
    receive {'DOWN', Monitor, _, _, _} -> ok end.
