# Teaches a 135M model to look an answer up on an MCP server. It needs: pip install 'mcp>=2'
model: HuggingFaceTB/SmolLM2-135M-Instruct
run: ../../runs/mcp
data: questions.jsonl
eval: {episodes: 16, temperature: 1}
env:
  mcp: [python3, server.py]
  max_turns: 2 # a call, then the answer
  options:
    # This model's template drops the description of tools, so the prompt shows the tool in use.
    prompt:
      - {role: system, content: Answer with the stock tool.}
      - {role: user, content: "How many yellow hats are in stock?"}
      - role: assistant
        content: '<tool_call>{"name": "stock", "arguments": {"item": "yellow hats"}}</tool_call>'
      - {role: tool, content: "708"}
      - {role: assistant, content: "708"}
      - {role: user, content: "{{ question }}"}
rollout:
  max_tokens: 40
  max_length: 256
learn:
  steps: 15
  lr: 4.0e-4
