package openwire

import (
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
)

// sampleText has the two characters for which Java's modified UTF-8 differs from UTF-8.
const sampleText = "a\x00é速🚚"

var sampleBytes = []byte{0, 1, 0xff}

// A javaSample is one message in both languages.
type javaSample struct {
	name   string // its name in Samples.java
	inGo   *agent.Message
	inJava string // what Description.java says of it
}

var (
	textSample = javaSample{
		name:   "text",
		inGo:   agent.Text(sampleText),
		inJava: "text String:" + sampleText,
	}
	nullTextSample = javaSample{
		name:   "null-text",
		inGo:   &agent.Message{Kind: agent.TextBody, NoBody: true},
		inJava: "text null",
	}
	bytesSample = javaSample{
		name:   "bytes",
		inGo:   &agent.Message{Body: sampleBytes},
		inJava: "bytes 0x0001ff",
	}
	mapSample = javaSample{
		name: "map",
		inGo: rig.Must(agent.Map(map[string]any{
			"boolean": true, "byte": int8(-1), "short": int16(-2), "int": int32(-3), "long": int64(-4),
			"float": float32(0.5), "double": 0.25, "char": agent.Char('速'), "string": sampleText, "bytes": sampleBytes,
			"null": nil, "nested": map[string]any{"list": []any{int32(1), sampleText}},
		})),
		inJava: "map {boolean=Boolean:true, byte=Byte:-1, bytes=0x0001ff, char=Character:速, double=Double:0.25, " +
			"float=Float:0.5, int=Integer:-3, long=Long:-4, nested={list=[Integer:1, String:" + sampleText + "]}, " +
			"null=null, short=Short:-2, string=String:" + sampleText + "}",
	}
	streamSample = javaSample{
		name:   "stream",
		inGo:   rig.Must(agent.Stream(int16(1), sampleText, float32(0.5), sampleBytes)),
		inJava: "stream [Short:1, String:" + sampleText + ", Float:0.5, 0x0001ff]",
	}
	propertiesSample = javaSample{
		name: "properties",
		inGo: &agent.Message{NoBody: true, Properties: map[string]any{
			"boolean": true, "byte": int8(-1), "short": int16(-2), "int": int32(-3), "long": int64(-4),
			"float": float32(0.5), "double": 0.25, "string": "é速🚚",
		}},
		inJava: "no body with {boolean=Boolean:true, byte=Byte:-1, double=Double:0.25, float=Float:0.5, " +
			"int=Integer:-3, long=Long:-4, short=Short:-2, string=String:é速🚚}",
	}

	javaSamples = []javaSample{textSample, nullTextSample, bytesSample, mapSample, streamSample, propertiesSample}
)

// exactContent is a message's body and properties in a form that reflect.DeepEqual can compare.
type exactContent struct {
	Kind       agent.BodyKind
	NoBody     bool
	Body       any
	Properties map[string]any
}

func exactContentOf(m *agent.Message) exactContent {
	content := exactContent{Kind: m.Kind, NoBody: m.NoBody, Body: m.Text()}
	switch m.Kind {
	case agent.MapBody:
		content.Body = rig.Must(m.ExactMap())
	case agent.StreamBody:
		content.Body = rig.Must(m.ExactStream())
	}
	if len(m.Properties) > 0 {
		content.Properties = m.ExactProperties()
	}
	return content
}
